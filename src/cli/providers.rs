//! `hookledger providers`

use super::output::{self, Format, Table, remark};

pub fn run(format: Format) -> anyhow::Result<()> {
    let providers: Vec<_> = crate::api::catalog().map(|(_, description)| description).collect();
    if format.json {
        return output::json(&providers);
    }
    Table::print_fields(&["name", "trust_mode", "evidence", "setup"], &providers)?;
    remark("\nNone has been checked against a live provider. --json says what each was checked against.");
    Ok(())
}
