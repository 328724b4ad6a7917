/* Finds functions by name. A regular expression can take any time, so it runs in a worker that can be stopped. */

const PATIENCE_MS = 10000;

/** The whole of the worker. */
function serveSearches() {
  /** @type {string[][]} */
  let names = [];
  onmessage = ({ data }) => {
    if (data instanceof RegExp)
      postMessage(names.flatMap((both, id) => both.some(name => data.test(name)) ? [id] : []));
    else
      names = data;
  };
}

/** @param {string} query @param {string} flags @returns {RegExp | null} */
function compile(query, flags) {
  try {
    /* A leading .* changes no result, and multiplies the time by a name's length. */
    return new RegExp(query.replace(/^(\.\*\??)+/, ""), flags);
  } catch (error) {
    if (error instanceof SyntaxError)
      return null;
    throw error;
  }
}

export class Search {
  /** @param {Func[]} functions */
  constructor(functions) {
    this.functions = functions;
    this.script = URL.createObjectURL(new Blob([`(${serveSearches})()`], { type: "text/javascript" }));
    /** @type {Worker | null} */
    this.worker = null;
    /** Not 0 while the worker is busy. */
    this.timer = 0;
  }

  /** Gives up the search that is under way. */
  stop() {
    if (this.timer && this.worker) {
      this.worker.terminate();
      this.worker = null;
    }
    clearTimeout(this.timer);
    this.timer = 0;
  }

  /** @returns {Worker} */
  startWorker() {
    const worker = new Worker(this.script);
    worker.postMessage(this.functions.map(({ name, short }) => name === short ? [name] : [name, short]));
    return worker;
  }

  /**
   * Names are full of brackets, so the query is an expression only if no name holds it as it stands. Case matters only
   * if the query has a capital.
   * @param {string} query
   * @param {(found: number[] | null) => void} later Gets the result if it is not returned, or null if it took too long.
   * @returns {number[] | null}
   */
  find(query, later) {
    this.stop();
    const flags = /\p{Lu}/u.test(query.replace(/\\./g, "")) ? "" : "i";
    const escaped = query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), literal = new RegExp(escaped, flags);
    const found = this.functions.flatMap(({ name, short }, id) => literal.test(name) || literal.test(short) ? [id] : []);
    const pattern = found.length || escaped === query ? null : compile(query, flags);
    if (!pattern)
      return found;
    const worker = this.worker = this.worker || this.startWorker();
    worker.onmessage = ({ data }) => {
      if (worker !== this.worker)
        return;
      clearTimeout(this.timer);
      this.timer = 0;
      later(data);
    };
    this.timer = setTimeout(() => {
      this.stop();
      later(null);
    }, PATIENCE_MS);
    worker.postMessage(pattern);
    return null;
  }
}
