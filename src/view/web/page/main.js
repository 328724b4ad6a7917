/* Starts the page. cmake/embed.cmake puts this module, and all that it imports, inside page.html. */
import { connectControls } from "./controls.js";
import { byId } from "./dom.js";
import { Page } from "./page.js";
import { Profile } from "./profile.js";
import { showProfile } from "./summary.js";
import { unpack } from "./unpack.js";

async function main() {
  /** @type {Data} */
  const data = JSON.parse(String(byId("profile").textContent));
  byId("profile").remove();
  const { tables, columns } = await unpack(data), profile = new Profile(data, tables, columns);
  showProfile(profile);
  const page = new Page(profile);
  connectControls(page);
  page.draw();
  document.body.removeAttribute("aria-busy");
}

main().catch(error => {
  byId("status").textContent = `The profile cannot be shown: ${error}`;
  throw error;
});
