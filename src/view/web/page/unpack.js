/* Undoes what view/web/columns.c does to make the page small. */

/** @param {string} base64 @returns {Promise<Response>} */
async function inflate(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < bytes.length; i++)
    bytes[i] = text.charCodeAt(i);
  const stream = new DecompressionStream("deflate"), writer = stream.writable.getWriter();
  /* An error also reaches whoever reads the stream. */
  writer.write(bytes).then(() => writer.close()).catch(() => undefined);
  return new Response(stream.readable);
}

/** @param {PackedColumn} column @returns {Promise<Numbers>} */
async function unpackColumn({ width, data }) {
  const bytes = new Uint8Array(await (await inflate(data)).arrayBuffer()), count = bytes.length / width;
  const numbers = width > 4 ? new Float64Array(count) : new Uint32Array(count);
  numbers.set(bytes.subarray(0, count));
  for (let plane = 1; plane < width; plane++)
    addPlane(numbers, bytes.subarray(plane * count, (plane + 1) * count), 256 ** plane);
  return numbers;
}

/** @param {Numbers} numbers @param {Uint8Array} plane @param {number} scale */
function addPlane(numbers, plane, scale) {
  for (let i = 0; i < plane.length; i++)
    if (plane[i])
      numbers[i] += plane[i] * scale;
}

/** @param {Data} data @returns {Promise<{tables: Tables, columns: Columns}>} */
export async function unpack(data) {
  const columns = Object.entries(data.columns).map(async ([name, column]) => [name, await unpackColumn(column)]);
  const tables = await (await inflate(data.tables)).json();
  return { tables, columns: Object.fromEntries(await Promise.all(columns)) };
}
