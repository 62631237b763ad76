// @ts-check
// Runs inside a report, uses it as a reader would, and leaves what it saw in the page as JSON.
"use strict";

/** @type {string[]} */
const troubles = [];
addEventListener("securitypolicyviolation", (event) => troubles.push(event.blockedURI));
addEventListener("error", (event) => troubles.push(String(event.message)), true);

addEventListener("load", () => {
  /** @type {(selector: string) => HTMLElement[]} */
  const find = (selector) => Array.from(document.querySelectorAll(selector));
  const order = () => find("#cases tbody tr").map((row) => Number(row.firstChild?.textContent));
  const sortBy = (/** @type {string} */ title) => {
    find("#cases th button").find((button) => button.textContent === title)?.click();
    return order();
  };
  const visibleNames = () => find("#key li").filter((name) => name.offsetParent).length;
  const visibleMap = () => find(".tab").find((tab) => tab.offsetParent)?.querySelector("b")?.textContent;

  const names = find("#key li").map((name) => name.textContent);
  const sorted = [sortBy("p99"), sortBy("p99"), sortBy("goodput /s"), sortBy("goodput /s")];
  const coloured = [visibleNames()];
  find("#cases tbody tr").find((row) => row.classList.length === 1)?.click();
  coloured.push(visibleNames());
  const maps = [visibleMap()];
  find(".tabs button")[1].click();
  maps.push(visibleMap());
  const pictures = JSON.parse(find("#pictures")[0].textContent ?? "");
  const parse = (/** @type {string} */ svg) => new DOMParser().parseFromString(svg, "image/svg+xml");

  document.body.textContent = "SEEN" + JSON.stringify({
    names, sorted, coloured, maps, troubles,
    title: document.title,
    requests: performance.getEntriesByType("resource").map((entry) => entry.name),
    intruders: find("img, a, iframe, [src], [onerror]").length,
    overflows: document.documentElement.scrollWidth > innerWidth,
    background: getComputedStyle(document.body).backgroundColor,
    brokenPictures: pictures.filter((/** @type {string} */ svg) => parse(svg).querySelector("parsererror, script, img")).length,
  }).replace(/[<>&]/g, (sign) => "\\u00" + sign.charCodeAt(0).toString(16)) + "SEEN";
});
