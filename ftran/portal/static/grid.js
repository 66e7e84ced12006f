// The grid works without this. It saves each row as it is typed, and moves between cells by key.

const byId = (id) => document.getElementById(id);
const CELL = "input[data-column]";

function say(words, isBad = false) {
  byId("saved").textContent = words;
  byId("saved").classList.toggle("is-bad", isBad);
}

// The inputs stay, since the person may be typing in one.
function show(row, page) {
  for (const id of ["states", "columns"]) byId(id).replaceChildren(...countsAsOf(page, id));
  const fresh = page.getElementById(row.id);
  if (!fresh) return;
  row.className = fresh.className;
  for (const part of fresh.querySelectorAll("[data-fresh], td[id] > .note")) byId(part.id)?.replaceWith(part);
  for (const cell of fresh.querySelectorAll("td[id]")) {
    byId(cell.id)?.setAttribute("class", cell.className);
    byId(cell.id)?.querySelector(CELL)?.setAttribute("aria-invalid", cell.classList.contains("is-wrong"));
  }
}

function countsAsOf(page, id) {
  const aim = (tab) => tab.getAttribute("formaction");
  const current = byId(id).querySelector("[aria-current]");
  const tabs = [...(page.getElementById(id)?.children ?? [])];
  for (const tab of tabs) tab.ariaCurrent = current && aim(tab) === aim(current) ? "true" : null;
  return tabs;
}

async function save(form, row) {
  const body = new URLSearchParams({ csrf_token: form.elements.csrf_token.value });
  for (const input of row.querySelectorAll("input")) {
    if (input.type !== "checkbox" || input.checked) body.append(input.name, input.value);
  }
  const address = `${form.dataset.grid}?after=${row.dataset.after}`;
  const response = await fetch(address, { method: "POST", body, keepalive: body.toString().length < 30000 });
  if (!response.ok || response.redirected) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function keepSaved(form) {
  const unsaved = new Set();
  let queue = Promise.resolve();
  let isPressing = false;
  form.addEventListener("input", ({ target }) => {
    const row = target.closest("tbody");
    if (!row) return;
    // From now on it counts as changed, even if it is put back as the page showed it.
    if (target.matches(CELL)) target.name = target.name.replace(/\w+$/, "typed");
    else row.querySelector("[type=hidden]").value = "typed";
    unsaved.add(row);
    byId("send")?.remove();
    byId("check").classList.add("primary");
    byId("discard").hidden = false;
  });
  form.addEventListener("change", ({ target }) => {
    const row = target.closest("tbody");
    // A button saves it too, and must not move from under the pointer.
    if (!row || isPressing) return;
    say("Saving…");
    queue = queue.then(async () => {
      try {
        unsaved.delete(row);
        show(row, await save(form, row));
        if (!unsaved.size) say("Saved");
      } catch {
        unsaved.add(row);
        say("Not saved. Your session may have ended: sign in in another tab, then check the rows.", true);
      }
    });
  });
  form.addEventListener("pointerdown", ({ target }) => (isPressing = Boolean(target.closest("button"))));
  addEventListener("pointerup", () => (isPressing = false));
  form.addEventListener("submit", () => unsaved.clear());
  addEventListener("beforeunload", (event) => {
    if (unsaved.size) event.preventDefault();
  });
}

function go(input) {
  input?.focus();
  input?.select();
  input?.closest("td").scrollIntoView({ block: "nearest", inline: "nearest" });
}

function moveByKeys(form) {
  form.addEventListener("keydown", (event) => {
    const { target, key, shiftKey } = event;
    if (event.isComposing || !target.matches("input")) return;
    const cells = [...form.querySelectorAll(CELL)];
    const [before, after] = [cells.slice(0, cells.indexOf(target)).reverse(), cells.slice(cells.indexOf(target) + 1)];
    if (key === "Enter" && (event.ctrlKey || event.metaKey)) byId("check").click();
    else if (key === "Enter" && target.closest(".replace")) byId("replace").click();
    else if (!target.matches(CELL)) return;
    else if (key === "Enter") {
      const next = (shiftKey ? before : after).find((cell) => cell.ariaInvalid === "true");
      next ? go(next) : byId("check").focus();
    } else if ((key === "ArrowDown" || key === "ArrowUp") && !target.list) {
      go((key === "ArrowUp" ? before : after).find((cell) => cell.dataset.column === target.dataset.column));
    } else return;
    event.preventDefault();
  });
  form.addEventListener("click", (event) => {
    const { target } = event;
    if (target.matches(".jump")) {
      event.preventDefault();
      go(document.querySelector(target.hash).querySelector(CELL));
    }
    if (target.matches("td, .note, .note p") && !String(getSelection())) target.closest("td").querySelector(CELL)?.focus();
  });
}

// What was just put right in one cell is offered for its whole column.
function followTheCell(form) {
  const keys = byId("rules").textContent;
  byId("rules").hidden = false;
  form.addEventListener("focusin", ({ target }) => {
    const heading = target.matches(CELL) && byId(`h${target.dataset.column}`);
    const hidden = target.placeholder ? " Its value is hidden, and stays unless you type over it." : "";
    byId("rules").textContent = heading ? `${heading.firstChild.textContent}: ${heading.title}${hidden}` : keys;
  });
  form.addEventListener("change", ({ target }) => {
    if (!target.matches(CELL) || target.placeholder || !byId(`h${target.dataset.column}`)) return;
    [byId("in").value, byId("find").value, byId("put").value] = [target.dataset.column, target.defaultValue, target.value];
    offerChoices();
  });
  const offerChoices = () => byId("put").setAttribute("list", `choices-${byId("in").value}`);
  byId("in")?.addEventListener("change", offerChoices);
  if (byId("in")) offerChoices();
}

const form = document.querySelector("[data-grid]");
if (form?.querySelector("table")) {
  keepSaved(form);
  moveByKeys(form);
  followTheCell(form);
  const wrong = form.querySelector(".is-wrong");
  const scroller = form.querySelector(".scroller");
  if (wrong && wrong.offsetLeft + wrong.offsetWidth > scroller.clientWidth) scroller.scrollLeft = wrong.offsetLeft - scroller.clientWidth / 2;
}
