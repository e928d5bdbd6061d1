// Export is fetched first and saved afterwards, because a plain download cannot say what went wrong.

import { request } from "./calls.js";
import { say } from "./toast.js";

export async function exportScenarios(link) {
  try {
    const exported = await request("GET", link.href);
    const file = new Blob([JSON.stringify(exported, null, 2)], { type: "application/json" });
    const saver = document.createElement("a");
    saver.download = link.download;
    saver.href = URL.createObjectURL(file);
    saver.click();
    const count = exported.scenarios.length;
    const causes = Object.entries(exported.left_out ?? {}).map(([name, why]) => `Left out ${name}: ${why}`);
    say([`Exported ${count} scenario${count === 1 ? "" : "s"}.`, ...causes].join("\n"));
  } catch (error) {
    say(error.message, true);
  }
}
