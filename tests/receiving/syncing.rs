//! The order of the system calls themselves: a delivery is written, then synced, and only then acknowledged.

use std::collections::HashMap;

use super::senders::*;
use crate::support::*;

const CALLS: &str = "--trace=pwritev,fdatasync,write,writev";
/// Slow syncs let duplicates come while their original is not durable, and any answer that does not wait overtake it.
const SLOW_SYNCS: &str = "--inject=fdatasync:delay_enter=50ms";
const FRAME: &str = r#"[{iov_base="\xf7\x48\x4c\x46"#;
const IDS: usize = 5;
const COPIES: usize = 4;

/// A system call's two ends, which other threads' calls may come between.
enum Step<'a> {
    Began { thread: &'a str, call: &'a str },
    Succeeded { thread: &'a str, call: &'a str },
}

fn steps(trace: &str) -> Vec<Step<'_>> {
    let (mut steps, mut open) = (Vec::new(), HashMap::new());
    for (thread, text) in trace.lines().filter_map(|line| line.split_once(' ')) {
        let text = text.trim_start();
        if !text.starts_with("<...") {
            open.insert(thread, text);
            steps.push(Step::Began { thread, call: text });
        }
        if text.rsplit_once(" = ").is_some_and(|(_, result)| result.starts_with(|first: char| first.is_ascii_digit())) {
            steps.push(Step::Succeeded { thread, call: open[thread] });
        }
    }
    steps
}

/// The last position in the frame that a call writes. `docs/storage.md` has the layout.
fn last_position(call: &str) -> Option<u64> {
    let header = hex::decode(call.split_once(FRAME)?.1.split('"').next()?.replace(r"\x", "")).unwrap();
    let (first, rest) = header.split_first_chunk().unwrap();
    Some(u64::from_le_bytes(*first) + u64::from(u32::from_le_bytes(*rest.first_chunk().unwrap())) - 1)
}

/// For each acknowledgement, whether a sync that began after its delivery was written had ended. Events up to `written`
/// are an earlier process's, which may have died before it synced them.
fn were_durable(trace: &str, mut written: u64, positions: &HashMap<String, u64>) -> Vec<bool> {
    let (mut durable, mut syncing, mut verdicts) = (0, HashMap::new(), Vec::new());
    let is_sync = |call: &str| call.starts_with("fdatasync(") && call.contains(".segment>");
    for step in steps(trace) {
        match step {
            Step::Began { thread, call } if is_sync(call) => _ = syncing.insert(thread, written),
            Step::Succeeded { thread, call } if is_sync(call) => durable = durable.max(syncing[thread]),
            Step::Succeeded { call, .. } => written = written.max(last_position(call).unwrap_or(0)),
            Step::Began { call, .. } => {
                verdicts.extend(call.split_once("hookledger-id: ").map(|(_, id)| positions[&id[..36]] <= durable));
            }
        }
    }
    verdicts
}

/// Posts each id several times at once, and returns the trace and how many were new.
fn traced_run(gateway: &mut Gateway, file: &str) -> (String, usize) {
    gateway.launch_under(&["strace", "-D", "-f", "-y", "-x", "-s200", CALLS, SLOW_SYNCS, "-o", file], |_| {});
    gateway.until_ready().unwrap();
    let post = |id: usize| send(gateway, "github", &id.to_string(), b"{}").status;
    let at_once =
        |id| std::thread::scope(|scope| [(); COPIES].map(|()| scope.spawn(move || post(id))).map(|own| own.join()));
    let new = (0..IDS).flat_map(at_once).map(Result::unwrap).filter(|status| *status == 202).count();
    let trace = wait_for_some("the trace to have every answer", || {
        let trace = std::fs::read_to_string(gateway.path(file)).unwrap();
        let whole_lines = trace.rsplit_once('\n')?.0;
        (whole_lines.matches("hookledger-id: ").count() == IDS * COPIES).then(|| whole_lines.to_owned())
    });
    (trace, new)
}

#[test]
#[ignore = "needs strace"]
fn the_log_is_synced_before_a_delivery_or_its_duplicate_is_acknowledged() {
    let mut gateway = Gateway::embedded("");
    for (file, expected_new) in [("first.trace", IDS), ("after-a-kill.trace", 0)] {
        let (trace, new) = traced_run(&mut gateway, file);
        assert_eq!(new, expected_new);
        let deliveries = gateway.items("/v1/deliveries").into_iter();
        let positions: HashMap<_, _> =
            deliveries.map(|own| (own["id"].as_str().unwrap().into(), own["position"].as_u64().unwrap())).collect();
        let written = if new == 0 { *positions.values().max().unwrap() } else { 0 };
        assert_eq!(were_durable(&trace, written, &positions), [true; IDS * COPIES], "{trace}");

        let never_synced = trace.replace("fdatasync(", "nothing(");
        assert_eq!(were_durable(&never_synced, written, &positions), [false; IDS * COPIES]);
    }
}

#[test]
fn the_check_is_not_met_by_a_sync_that_is_early_late_or_failed() {
    let id = fresh_id();
    let write =
        format!(r#"1 pwritev(3</1.segment>, {FRAME}\x07\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00"}}]) = 16"#);
    let reply = format!(r#"3 writev(4<socket:[1]>, [{{iov_base="hookledger-id: {id}"}}]) = 51"#);
    let (begin, end) = ("2 fdatasync(3</1.segment> <unfinished ...>", "2 <... fdatasync resumed>) = 0");
    for (lines, is_durable) in [
        ([&*write, begin, end, &*reply], true),
        ([begin, &*write, end, &*reply], false),
        ([&*write, begin, &*reply, end], false),
        ([&*write, begin, "2 <... fdatasync resumed>) = -1 EIO", &*reply], false),
    ] {
        assert_eq!(were_durable(&lines.join("\n"), 0, &HashMap::from([(id.clone(), 7)])), [is_durable], "{lines:?}");
    }
}
