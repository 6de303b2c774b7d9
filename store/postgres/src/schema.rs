//! Makes the schema, checks its version, and grants its use.

use hookledger_store::StoreError;
use tokio_postgres::Client;

use crate::failure::explain;

const FORMAT: u32 = 1;
const SCHEMA: &str = include_str!("schema.sql");
const GRANTS: &str = "
    GRANT USAGE ON SCHEMA hookledger TO %1$I;
    GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA hookledger TO %1$I;
    GRANT SELECT ON ALL TABLES IN SCHEMA hookledger TO %1$I;
    GRANT UPDATE (moved) ON hookledger.format TO %1$I;
    GRANT DELETE ON hookledger.parts TO %1$I;
    GRANT INSERT, UPDATE (wrapped) ON hookledger.keys TO %1$I;
    GRANT INSERT ON hookledger.checkpoints TO %1$I;
    GRANT INSERT, UPDATE, DELETE ON hookledger.presences TO %1$I";

pub async fn prepare(client: &Client) -> Result<(), StoreError> {
    check_server(client).await?;
    if !exists(client).await?
        && let Err(error) = client.batch_execute(SCHEMA).await
        && !exists(client).await?
    {
        return Err(match explain(error) {
            StoreError::Setup(cause) => StoreError::Setup(format!(
                "cannot make the schema hookledger ({cause}): let this role create it, or run `hookledger grant` as one that may"
            )),
            other => other,
        });
    }
    let version = client.query_one("SELECT version FROM hookledger.format", &[]).await.map_err(explain)?;
    match version.get::<_, i32>(0).cast_unsigned() {
        FORMAT => Ok(()),
        found => Err(StoreError::NewerFormat { file: "the schema hookledger".into(), found, supported: FORMAT }),
    }
}

async fn check_server(client: &Client) -> Result<(), StoreError> {
    let settings = "SELECT current_setting('server_encoding'), current_setting('fsync')::boolean";
    let settings = client.query_one(settings, &[]).await.map_err(explain)?;
    if !settings.get::<_, bool>(1) {
        tracing::warn!("PostgreSQL runs with fsync off: a power cut can lose acknowledged deliveries");
    }
    match settings.get(0) {
        // Any other would convert the lines, and refuse some.
        "UTF8" | "SQL_ASCII" => Ok(()),
        other => Err(StoreError::Setup(format!("the database's encoding is {other}: make one with ENCODING 'UTF8'"))),
    }
}

async fn exists(client: &Client) -> Result<bool, StoreError> {
    let table = "SELECT FROM pg_tables WHERE schemaname = 'hookledger' AND tablename = 'format'";
    Ok(client.query_opt(table, &[]).await.map_err(explain)?.is_some())
}

pub async fn grant(client: &Client, role: &str) -> Result<(), StoreError> {
    let question = "SELECT pg_has_role($1::text::name, tableowner, 'MEMBER'), format($2, $1::text),
                           pg_has_role(tableowner, 'USAGE')
                    FROM pg_tables WHERE schemaname = 'hookledger' AND tablename = 'events'";
    let answer = client.query_one(question, &[&role, &GRANTS]).await.map_err(explain)?;
    // GRANT by anyone else is no error, but does nothing.
    if !answer.get::<_, bool>(2) {
        return Err(StoreError::Setup("only the role that owns the schema hookledger can grant its use".into()));
    }
    if answer.get(0) {
        return Err(StoreError::Setup(format!(
            "the role {role:?} has the owner's rights, so grants would not bind it"
        )));
    }
    client.batch_execute(answer.get(1)).await.map_err(explain)
}
