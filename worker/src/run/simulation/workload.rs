//! What applications and people do to the simulated databases.

use std::collections::BTreeSet;

use super::world::{
    BODY, CODE, COLUMNS, EXTRA, ID, KEYS, KEYS_PER_PARTITION, Logged, PARENT, RECORDED,
    REFUSED_BODY, RESHAPED, SourceRow, SourceRows, TABLES, World, ZONE, chance, pick,
};

/// A value that the application never writes.
const FOREIGN: u8 = 200;

/// One transaction of the application, or now and then a schema migration.
pub fn write(world: &mut World) {
    let table = pick(TABLES.len());
    if chance(60) {
        return migrate(world, table);
    }
    if table == RESHAPED && chance(8) {
        return if chance(2) { add_or_drop_column(world) } else { replace_partition(world) };
    }
    if table == RESHAPED && world.has_refused_rows && chance(15) {
        return write_refused_row(world);
    }
    let may_repeat_code = world.source_repeats_codes && chance(10);
    world.commit(table, |rows, log| {
        for _ in 0..1 + pick(3) {
            change_rows(table, rows, log, may_repeat_code);
        }
    });
}

fn add_or_drop_column(world: &mut World) {
    let default = pick(99) as u8;
    let id = 10 + world.log.len() as i16;
    world.layout.extra = if world.layout.extra.is_some() { None } else { Some((id, default)) };
    world.commit(RESHAPED, |rows, _| rows.values_mut().for_each(|row| row[EXTRA] = default));
}

/// Drops a partition, and attaches another that may have rows. No row is logged.
fn replace_partition(world: &mut World) {
    let index = pick(3);
    world.layout.partitions[index] = 1000 + world.log.len() as u32;
    world.commit(RESHAPED, |rows, _| {
        let is_in_partition = |key: u8| usize::from(key / KEYS_PER_PARTITION) == index;
        rows.retain(|&key, row| {
            if is_in_partition(key) {
                row[BODY] = pick(99) as u8;
            }
            !is_in_partition(key) || chance(3)
        });
    });
}

fn write_refused_row(world: &mut World) {
    world.commit(RESHAPED, |rows, log| {
        if let Some(row) = rows.get_mut(&(pick(KEYS) as u8)) {
            let old = Some(*row);
            row[BODY] = REFUSED_BODY;
            log.push(Logged::Row { old, new: Some(*row) });
        }
    });
}

/// Changes every row and logs none. Either the log has the statement, or the table gets a new id.
fn migrate(world: &mut World, table: usize) {
    let is_logged = chance(2);
    if !is_logged {
        world.table_ids[table] += TABLES.len() as u32;
    }
    if let Some(mirror) = &mut world.target.mirrors[table] {
        mirror.is_excused = true;
    }
    world.may_have_gap |= table == RECORDED;
    world.commit(table, |rows, log| {
        // Every code moves to its neighbour, which makes the longest chain of evictions.
        let codes = Vec::from_iter(rows.values().map(|row| row[CODE]));
        for (row, code) in rows.values_mut().zip(codes.iter().cycle().skip(1)) {
            row[CODE] = *code;
            row[ZONE] = pick(9) as u8;
            row[BODY] = pick(99) as u8;
        }
        rows.retain(|_, _| !chance(8));
        if is_logged {
            log.push(Logged::Rewrite);
        }
    });
}

fn change_rows(table: usize, rows: &mut SourceRows, log: &mut Vec<Logged>, may_repeat_code: bool) {
    let key = pick(KEYS) as u8;
    let other_key = pick(KEYS) as u8;
    let parent = other_key % 4;
    let is_free = |code: &u8| may_repeat_code || rows.values().all(|row| row[CODE] != *code);
    let code = (0..40).cycle().skip(pick(40)).find(is_free).unwrap();
    let old = rows.get(&key).copied();
    let other = rows.get(&other_key).copied();

    let percent = pick(100);
    if percent == 0 && chance(3) {
        rows.clear();
        return log.push(Logged::Truncate);
    }
    if (1..3).contains(&percent) && table != RECORDED {
        rows.retain(|_, row| row[PARENT] != parent);
        return log.push(Logged::Cascade(parent));
    }

    let mut put = |old: Option<SourceRow>, new: Option<SourceRow>| {
        if let Some(old) = old {
            rows.remove(&old[ID]);
        }
        if let Some(new) = new {
            rows.insert(new[ID], new);
        }
        log.push(Logged::Row { old, new });
    };
    let with = |mut row: SourceRow, column: usize, value: u8| {
        row[column] = value;
        Some(row)
    };
    match (old, other, percent) {
        (None, ..) => {
            put(None, Some([key, code, pick(9) as u8, pick(99) as u8, parent, pick(99) as u8]))
        }
        (Some(_), _, ..12) => put(old, None),
        (Some(row), None, ..40) => put(old, with(row, ID, other_key)),
        // Two rows swap their codes.
        (Some(row), Some(theirs), ..30) if key != other_key => {
            put(old, with(row, CODE, theirs[CODE]));
            put(other, with(theirs, CODE, row[CODE]));
        }
        (Some(row), _, ..50) => put(old, with(row, CODE, code)),
        (Some(row), _, ..60) if table == RESHAPED => put(old, with(row, EXTRA, pick(99) as u8)),
        (Some(row), _, ..80) => put(old, with(row, ZONE, pick(9) as u8)),
        (Some(row), _, ..93) => put(old, with(row, BODY, pick(99) as u8)),
        (Some(row), ..) => put(old, with(row, PARENT, parent)),
    }
}

/// Somebody deletes, changes and adds rows in the target's mirrors.
pub fn write_to_target(world: &mut World) {
    for mirror in world.target.mirrors.iter_mut().flatten() {
        if mirror.rows.is_empty() {
            continue;
        }
        let mut stray = COLUMNS.map(|name| mirror.columns.contains(name).then_some(FOREIGN));
        stray[ID] = stray[ID].map(|_| pick(KEYS) as u8);
        mirror.rows.retain(|row| {
            let collides = row[ID].is_some() && (row[ID] == stray[ID] || row[CODE] == stray[CODE]);
            !collides && !chance(4)
        });
        for row in &mut mirror.rows {
            if row[BODY].is_some() && chance(3) {
                row[BODY] = Some(FOREIGN);
            }
        }
        mirror.rows.push(stray);
        mirror.rows.sort();
        mirror.is_excused = true;
    }
}

/// Ends the faults, and leaves the source with no code twice and no row that the target refuses.
pub fn calm_down(world: &mut World) {
    world.has_faults = false;
    for table in 0..TABLES.len() {
        world.commit(table, |rows, log| {
            let mut codes = BTreeSet::new();
            let repeated =
                rows.extract_if(.., |_, row| row[BODY] == REFUSED_BODY || !codes.insert(row[CODE]));
            log.extend(repeated.map(|(_, old)| Logged::Row { old: Some(old), new: None }));
        });
    }
}
