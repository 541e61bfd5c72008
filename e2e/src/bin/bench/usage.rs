//! What the kernel has counted: processor time, and traffic.

use std::fs;

use penstock_e2e::Restart;

const TICKS_PER_SECOND: f64 = 100.0;

/// The time that all processors have spent on anything.
pub fn busy_ticks() -> u64 {
    let stat = fs::read_to_string("/proc/stat").unwrap();
    let ticks =
        Vec::from_iter(stat.split_whitespace().skip(1).map_while(|n| n.parse::<u64>().ok()));
    let [user, nice, system, _idle, _waiting, interrupts, soft_interrupts, ..] = ticks[..] else {
        panic!("/proc/stat begins {ticks:?}")
    };
    user + nice + system + interrupts + soft_interrupts
}

/// The processor time of a server, with that of the processes that it has started.
pub fn server_seconds(server: &dyn Restart) -> f64 {
    let id = server.process_id().to_string();
    let processes = fs::read_dir("/proc").unwrap();
    let stats =
        processes.filter_map(|entry| fs::read_to_string(entry.ok()?.path().join("stat")).ok());
    let mut ticks = 0;
    for stat in stats {
        let fields = Vec::from_iter(stat.rsplit_once(')').unwrap().1.split_whitespace());
        let (own_id, parent_id) = (stat.split(' ').next().unwrap(), fields[1]);
        if own_id == id || parent_id == id {
            // These are `utime` and `stime`, and the same for the children that have ended.
            ticks += fields[11..15].iter().map(|field| field.parse::<u64>().unwrap()).sum::<u64>();
        }
    }
    ticks as f64 / TICKS_PER_SECOND
}

/// All the bytes that have been sent over the loopback interface.
pub fn loopback_bytes() -> u64 {
    fs::read_to_string("/sys/class/net/lo/statistics/tx_bytes").unwrap().trim().parse().unwrap()
}
