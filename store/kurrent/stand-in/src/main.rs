//! Serves the stand-in until it is killed, for the benchmark. It prints its connection string.

fn main() {
    let stand_in = hookledger_stand_in::StandIn::start();
    println!("{}", stand_in.url());
    loop {
        std::thread::park();
    }
}
