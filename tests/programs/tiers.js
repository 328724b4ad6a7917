// usage: tiers.js [worker|child|linger]. Spends its time in one function, which V8 compiles tier by tier.
const { Worker, isMainThread } = require("worker_threads");

/** @param {number} count @returns {number} */
function churn(count) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

const twin = { /** @param {number} count @returns {number} */ churn(count) { return churn(count) + 1; } };

/** Runs for 150 ms of CPU time. */
function work() {
  const end = process.cpuUsage().user + 150000;
  while (process.cpuUsage().user < end) [1e5].forEach(count => twin.churn(count));
}

const mode = isMainThread ? process.argv[2] : "";
if (mode === "worker") {
  process.chdir("elsewhere");
  new Worker(__filename);
} else if (mode === "child") {
  require("child_process").spawnSync(process.execPath, [__filename], { cwd: "elsewhere", stdio: "inherit" });
} else {
  work();
  console.log(process.pid, process.env.NODE_OPTIONS);
  if (mode === "linger") setInterval(work, 500);
}
