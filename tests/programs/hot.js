// Spends its time in code that the JIT compiles.
function churnNumbers(count) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

// Node's own start takes from 30 to 300 ms, and must be the smaller part.
const microseconds = () => process.cpuUsage().user + process.cpuUsage().system;
for (const end = 3 * microseconds() + 300000; microseconds() < end; ) churnNumbers(1e6);
