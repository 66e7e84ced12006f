// While a [data-live] part of the page is [data-changing], it is fetched again and put in place.

const FIRST_WAIT = 400;
const LONGEST_WAIT = 4000;

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function fetchPage() {
  try {
    const response = await fetch(location.href);
    if (response.redirected) location.reload(); // The session has ended.
    return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  } catch {
    return null; // The portal may be restarting.
  }
}

function announce(fresh) {
  const news = [...fresh.querySelectorAll("[data-says]")]
    .filter((job) => document.getElementById(job.id)?.dataset.says !== job.dataset.says)
    .map((job) => job.dataset.says);
  if (news.length) document.getElementById("announcer").textContent = news.join(". ");
}

function replace(part, fresh) {
  const stops = (root) => [...root.querySelectorAll("a, button")];
  const aim = (stop) => stop.getAttribute("href") ?? stop.textContent;
  const focused = stops(part).find((stop) => stop === document.activeElement);
  announce(fresh);
  part.replaceWith(fresh);
  if (focused) stops(fresh).find((stop) => aim(stop) === aim(focused))?.focus({ preventScroll: true });
}

async function keepUp() {
  let wait = FIRST_WAIT;
  while (document.querySelector("[data-changing]")) {
    await pause(wait);
    wait = Math.min(wait * 1.25, LONGEST_WAIT);
    const page = document.hidden ? null : await fetchPage();
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page?.getElementById(part.id);
      if (fresh && !fresh.isEqualNode(part)) {
        replace(part, fresh);
        wait = Math.min(wait, 1000);
      }
    }
  }
}

// A search of a large file answers a stretch at a time.
const onward = document.querySelector("a[data-follow]");
if (onward) location.replace(onward.href);
keepUp();
