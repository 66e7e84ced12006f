// Comforts only: every form works without them.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function showChoice(select) {
  for (const { value } of select.options) {
    const about = document.getElementById(select.dataset.reveals + value);
    if (about) about.hidden = value !== select.value;
  }
}

function acceptDrops(zone) {
  const input = zone.querySelector("input");
  const title = zone.querySelector("[data-drop-title]");
  const help = document.getElementById(input.getAttribute("aria-describedby"));
  const [invitation, limit] = [title.textContent, help.textContent];
  const show = (problem = "") => {
    const [file] = input.files;
    if (file?.size > Number(input.dataset.maxBytes)) problem = `This file is too large. ${limit} can be sent.`;
    input.setCustomValidity(problem);
    title.textContent = file?.name ?? invitation;
    help.textContent = problem || (file ? "Ready to send. Drop or choose another to replace it." : limit);
    help.classList.toggle("is-bad", Boolean(problem));
    zone.classList.toggle("is-filled", Boolean(file));
  };
  title.hidden = false;
  zone.classList.add("is-scripted");
  input.addEventListener("change", () => show());
  addEventListener("pageshow", () => show());

  // The whole page takes the drop, or a near miss would open the file in place of the form.
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    zone.classList.add("is-over");
  });
  document.addEventListener("dragleave", () => zone.classList.remove("is-over"));
  document.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    zone.classList.remove("is-over");
    const isOne = event.dataTransfer.files.length === 1;
    input.files = isOne ? event.dataTransfer.files : new DataTransfer().files;
    show(isOne ? "" : "Drop one file at a time.");
  });
}

// On a phone, unused filters would push the results off the screen.
function foldFilters(form) {
  if (all(".optional > *", form).some((field) => field.value)) return;
  const button = form.querySelector(".unfold");
  button.hidden = false;
  button.ariaExpanded = "false";
  form.classList.add("is-folded");
  button.addEventListener("click", () => {
    button.ariaExpanded = String(!form.classList.toggle("is-folded"));
  });
}

// A second click must not send a second copy.
document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (form.method !== "post") return;
  if (form.querySelector("[aria-disabled]")) return event.preventDefault();
  const words = button.textContent;
  button.ariaDisabled = "true";
  button.textContent = button.dataset.busy ?? words;
  const restore = () => {
    button.ariaDisabled = null;
    button.textContent = words;
  };
  addEventListener("pageshow", restore, { once: true });
  window.navigation?.addEventListener("navigateerror", restore, { once: true });
});

for (const select of all("select[data-reveals]")) {
  select.addEventListener("change", () => showChoice(select));
  addEventListener("pageshow", () => showChoice(select));
}
for (const button of all("[data-back]")) {
  button.hidden = history.length < 2;
  button.addEventListener("click", () => history.back());
}
all("[data-drop]").forEach(acceptDrops);
all("[data-filters]").forEach(foldFilters);
document.querySelector("[data-focus]")?.focus();
