// What the console reads of the API's answers, and the shapes that its modules share. /openapi.json has every field.

type Child = Node | string | number | null | undefined | false | Child[];
type Query = Record<string, string | number | boolean | null | undefined>;
type Settings = Record<string, any>;
type Tone = "good" | "warn" | "bad" | "busy" | "plain";
type Right =
  | "read"
  | "read_payloads"
  | "steer"
  | "own"
  | "read_tokens"
  | "read_actors"
  | "read_holds"
  | "read_apps"
  | "read_whole_log"
  | "operate";

/** One showing of a view. The signal fires when the person moves on. */
interface Visit {
  id: string;
  query: Record<string, string>;
  signal: AbortSignal;
}

type View = (visit: Visit) => Promise<Child>;

/** A heading, what a row shows under it, and the cells' classes. */
type Column<Row> = [heading: string, cell: (row: Row) => Child, classes?: string];

interface Field {
  /** A path with dots into the value. One that begins with `$` steers the form, and is no setting. */
  name: string;
  label: string;
  kind?: "text" | "secret" | "number" | "check" | "checks" | "select" | "area" | "lines" | "words" | "time";
  options?: (string | [value: string, label: string])[];
  hint?: string;
  placeholder?: string;
  required?: boolean;
  /** The folded section that it is in. */
  section?: string;
  /** Without this, it is always there. */
  when?: (values: Settings) => boolean;
}

interface Page<Item> {
  items: Item[];
  next_cursor: string | null;
  unreadable?: string[];
}

interface Session {
  by: string;
  name: string | null;
  role: string;
  tenant: string | null;
  rights: Right[];
  roles: { role: string; tenant: string | null }[];
  csrf: string;
}

interface Summary {
  id: string;
  position: number;
  tenant: string | null;
  source: string;
  provider: string;
  trust_mode: string;
  verify_detail: string;
  external_id: string | null;
  event_type: string | null;
  action: string | null;
  received_at: string;
  payload_size: number;
  payload_state: string;
  status: string;
  attempts: number;
  duplicates: number;
}

interface Delivery extends Summary {
  headers: Record<string, string> | null;
  query: string | null;
  content_type: string | null;
  source_ip: string | null;
  payload_sha256: string | null;
  variants: { variant: number; payload_size: number }[];
  targets: {
    target: string;
    status: string;
    tries: number;
    next_at: string | null;
    last_status: number | null;
    last_error: string | null;
  }[];
  erasure: { at: string; by: string; cause: string | null; reason: string | null } | null;
  failure: string | null;
  next_step: string | null;
  next_at: string | null;
}

interface LogEvent {
  position: number;
  type: string;
  at: string;
  tenant: string | null;
  by: string;
  data: Settings;
}

interface Explanation {
  route: string;
  verdict: string;
  cause: string | null;
  settings: Settings;
}

interface Stats {
  projected: number;
  deliveries: Record<"total" | "pending" | "processed" | "failed" | "ignored" | "unknown", number>;
  duplicates: number;
  rejections: number;
  pending_bytes: number;
}

type Measure = "received" | "rejected" | "failed" | "pending";
type Step = Record<Measure, number> & { since: string };

interface Health {
  status: string;
  code: string | null;
  latency_ms: number | null;
  circuits: { read: string; write: string };
  pending: number;
  next_at: string | null;
}

interface Overview {
  pending_since: string | null;
  targets: { tenant: string; id: string; health: Health }[];
  sources: { id: string; provider: string; last_received_at: string | null; quiet: boolean }[];
}

/** A source, a target, a route or a tenant, with its settings. */
interface Configured extends Settings {
  id: string;
  origin: string;
  state: string;
  changed: { at: string; by: string };
}

interface Provider {
  name: string;
  title: string;
  trust_mode: string;
  setup: string;
  settings: string[];
}

interface Job {
  id: string;
  tenant: string | null;
  state: string;
  by: string;
  started_at: string;
  total: number;
  [count: string]: any;
}

interface Actor {
  name: string;
  state: string;
  restarts: number;
  queued: number;
  last_failure: { at: string; reason: string } | null;
}

interface JSON {
  parse(text: string, reviver: (key: string, value: any, context?: { source: string }) => any): any;
  rawJSON(text: string): object;
}
