/* The types that several modules share. Data and Tables are what view/web/flame_page.c writes. */

/** Numbers of `width` bytes: the lowest byte of each, then the next of each, and so on. Deflated, in base64. */
type PackedColumn = { width: number; data: string };

interface Side {
  text: string;
  /** The weight of its mean sample. */
  period: number;
  /** If a field is the weight: the sum of the squares of its samples' weights, and the largest weight. Or else 0. */
  squares: number;
  maxWeight: number;
  runs: number;
  /** Its weights are divided by this, which gives the mean run. */
  divisor: number;
}

interface Data {
  title: string;
  unit: "nanoseconds" | "events" | "samples";
  event: string;
  weight: string;
  /** Whether time includes waiting. */
  wall: boolean;
  /** The words for less, for noise, and for more. */
  verdicts: string[];
  /** How many standard deviations count as noise. */
  deviations: { part: number; whole: number };
  /** The standard error of the change in the whole profile. */
  errorOfWhole: number;
  /** The new or only profile, and then the old one. */
  sides: Side[];
  /** The first and last nanosecond, from the start of the recording; or null if samples have no times. */
  extent: Interval | null;
  hasSource: boolean;
  /** What was left out to keep the page small. */
  notes: string[];
  /** Tables as JSON. Deflated, in base64. */
  tables: string;
  columns: Record<keyof Columns, PackedColumn>;
}

interface Tables {
  /** Name, short name or "", object, kind, inlined. In order of name. */
  functions: [string, string, string, number, number][];
  /** Function, file, line or 0, and the line's text if it is embedded. */
  locations: [number, number, number, string?][];
  files: string[];
  /** The command line and its short form are empty if none was recorded. */
  processes: { name: string; command: string; brief: string }[];
  /** A key names the thread in the address. */
  threads: { name: string; key: string; process: number }[];
  /** Thread, group, whether they are waits, and how many samples. In order of group. */
  lanes: [number, number, number, number][];
  spanNames: string[];
}

type Numbers = Uint32Array | Float64Array;

interface Columns {
  /** The prefix table. A stack shares so many frames with the one before, from the root, and adds so many. */
  shared: Numbers;
  added: Numbers;
  /** The locations that they add. */
  frames: Numbers;
  /** By stack: how many of its frames lie above the one that has its self time. */
  above: Numbers;

  /** Samples, lane by lane. A stack counts from the one before in its lane. Times are in ticks, and a wait ends at its. */
  times: Numbers;
  stacks: Numbers;
  weights: Numbers;
  counts: Numbers;

  /** Spans and marks, by thread and start. A start counts from the one before in its thread. */
  spanThreads: Numbers;
  spanStarts: Numbers;
  spanLengths: Numbers;
  spanDepths: Numbers;
  spanNames: Numbers;
  spanKinds: Numbers;
}

/** Samples of one thread, in order of stack. A group is twice a run's number, plus its side. */
type Lane = { thread: number; group: number; areWaits: boolean; first: number; end: number; start: number };
type Span = { name: string; start: number; end: number; depth: number; kind: string };
type Thread = { name: string; key: string; process: number; lanes: Lane[]; spans: Span[] };
type Func = { name: string; short: string; object: string; kind: string; inlined: boolean };
type Interval = [number, number];

/** Each has two parts: new and old in a comparison, or else running and waiting. Squares are of each run's weight. */
type Amount = { weight: number[]; samples: number[]; squares: number[] };
type Change = { old: number; now: number; direction: number };

/** A node of a call tree. Its entries are a range of the tree's order. */
interface Box {
  func: number;
  parent: Box | null;
  depth: number;
  first: number;
  end: number;
  weight: number;
  children: Box[] | null;
  amount: Amount | null;
}

/** Everything that the reader has chosen, and that the address holds. Functions and threads are by number. */
interface View {
  mode: string;
  side: number;
  range: Interval | null;
  window: Interval | null;
  threads: number[];
  state: string;
  focus: number[];
  ignore: number[];
  hide: number[];
  hideObjects: string[];
  fold: boolean;
  /** The functions on the way to the zoomed box. */
  zoom: number[];
  search: string;
  /** A function, or -1. */
  chosen: number;
  /** A column of the table, counted from 1, and negative if its order is reversed. */
  sort: number;
}

/** Changes the view. A step can be undone with Back, an amendment joins the last step, and a preview is not kept. */
type Navigate = (changes: Partial<View>, how?: "step" | "amend" | "preview") => void;

/** A term and its value. */
type Fact = [string, string];

type Profile = import("./profile.js").Profile;
type Stacks = import("./stacks.js").Stacks;
type Scope = import("./scope.js").Scope;
type Sums = import("./sums.js").Sums;
type Tree = import("./tree.js").Tree;
type Track = import("./tracks.js").Track;
type Activity = import("./activity.js").Activity;

declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
  constructor(format: "deflate");
}
