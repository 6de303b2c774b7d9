//! Every bound on rules and on the work that they do.

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// In one list.
pub const MAX_PATTERNS: usize = 256;
/// Also bounds an `order_by`.
pub const MAX_PATTERN_BYTES: usize = KIB;
/// The compiled globs and regular expressions of one list or one condition.
pub const MAX_COMPILED_BYTES: usize = 2 * MIB;
/// A search's worst case: the text's length times the patterns' length with repetitions written out.
pub const MAX_SEARCH_STEPS: usize = 512 * MIB;

/// How deep into a payload a rule may read.
pub const MAX_JSON_DEPTH: usize = 128;
/// Members of the objects and arrays that the rules open, in one payload.
pub const MAX_JSON_VALUES: usize = 200_000;
/// Bytes of one payload that the rules pass over, counting each pass.
pub const MAX_JSON_WORK: usize = 256 * MIB;

pub const MAX_CONDITION_BYTES: usize = 4 * KIB;
/// Levels of brackets, and links in a chain of operators or fields.
pub const MAX_CONDITION_NESTING: u16 = 16;
/// Levels of the tree that is evaluated, in which a macro takes several.
pub const MAX_CONDITION_DEPTH: usize = 24;
pub const MAX_CONDITION_ITERATIONS: u64 = 10_000;
/// Roughly the bytes that one evaluation may read or build.
pub const MAX_CONDITION_COST: usize = 32 * MIB;

pub const MAX_TEMPLATE_BYTES: usize = 32 * KIB;
/// Tokens in one `{{ }}` or `{% %}`.
pub const MAX_TAG_TOKENS: usize = 128;
/// Tokens in all `{% %}` together.
pub const MAX_STATEMENT_TOKENS: usize = 1000;
/// Open blocks and brackets.
pub const MAX_TEMPLATE_NESTING: usize = 16;
/// All `elif` tags together, each of which the parser nests in the one before.
pub const MAX_TEMPLATE_BRANCHES: usize = 48;
/// A unit pays for one instruction or about 64 bytes.
pub const MAX_TEMPLATE_FUEL: u64 = 1_000_000;
pub const MAX_OUTPUT_BYTES: usize = 2 * MIB;
