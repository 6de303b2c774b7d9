-- Format 1. It runs as one transaction, so of nodes that start at once the first makes it and the rest fail and find it.

DO $$ BEGIN
    -- IF NOT EXISTS would ask for the right to make a schema even of a role that has been given one.
    IF to_regnamespace('hookledger') IS NULL THEN CREATE SCHEMA hookledger; END IF;
END $$;

-- `moved` says that the ledger has been migrated to another store.
CREATE TABLE hookledger.format (version integer NOT NULL, moved boolean NOT NULL DEFAULT false);
INSERT INTO hookledger.format VALUES (1);

CREATE TABLE hookledger.events (
    position bigint PRIMARY KEY,
    -- Random, and the same for one append: it tells this history from another that has the same positions.
    batch bigint NOT NULL,
    -- How many sealed parts the event was given. One that has no row has been erased.
    parts smallint NOT NULL,
    line text NOT NULL
);

-- Parts are compressed and encrypted already. One that fits a page stays in its row, which saves an index entry for
-- each 2 KB.
CREATE TABLE hookledger.parts (
    position bigint,
    slot smallint,
    sealed bytea NOT NULL,
    PRIMARY KEY (position, slot)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 0);
ALTER TABLE hookledger.parts ALTER sealed SET STORAGE EXTERNAL;

CREATE TABLE hookledger.keys (id bytea PRIMARY KEY, wrapped bytea NOT NULL)
    WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 0);

CREATE TABLE hookledger.checkpoints (size bigint PRIMARY KEY, note bytea NOT NULL);

-- Nodes rewrite it all the time, and it is not history.
CREATE UNLOGGED TABLE hookledger.presences (node uuid PRIMARY KEY, presence bytea NOT NULL);

CREATE FUNCTION hookledger.refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE insufficient_privilege USING MESSAGE = format('%s is not allowed on hookledger.%s', TG_OP, TG_TABLE_NAME);
END $$;

CREATE TRIGGER guard BEFORE UPDATE OR DELETE OR TRUNCATE ON hookledger.events EXECUTE FUNCTION hookledger.refuse();
CREATE TRIGGER guard BEFORE UPDATE OR DELETE OR TRUNCATE ON hookledger.checkpoints EXECUTE FUNCTION hookledger.refuse();
CREATE TRIGGER guard BEFORE UPDATE OR TRUNCATE ON hookledger.parts EXECUTE FUNCTION hookledger.refuse();
CREATE TRIGGER guard BEFORE DELETE OR TRUNCATE ON hookledger.keys EXECUTE FUNCTION hookledger.refuse();

-- Every statement of a node passes through this, with the last event that it saw and the last key that it stored.
CREATE FUNCTION hookledger.remembers(seen_position bigint, seen_batch bigint, seen_key bytea) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$ BEGIN
    IF seen_position > 0
        AND NOT EXISTS (SELECT FROM hookledger.events WHERE position = seen_position AND batch = seen_batch)
    THEN
        RAISE SQLSTATE 'HL001' USING MESSAGE = format('event %s is gone or is another', seen_position);
    END IF;
    IF seen_key IS NOT NULL AND NOT EXISTS (SELECT FROM hookledger.keys WHERE id = seen_key) THEN
        RAISE SQLSTATE 'HL001' USING MESSAGE = format('data key %s is gone', encode(seen_key, 'hex'));
    END IF;
    RETURN true;
END $$;

-- "hookledg" in ASCII. Those who wait for an advisory lock get it in the order in which they asked.
CREATE FUNCTION hookledger.append_lock() RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT 7525356009530156135';

-- Holds the lock until the session's next append. The server ends a session that sits on it, whatever its node does.
CREATE FUNCTION hookledger.take_turn(lapse text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_advisory_lock(hookledger.append_lock()), set_config('idle_session_timeout', lapse, false);
END $$;

-- Says whether the head was the expected one. It has its owner's rights, so that a serving role needs no INSERT and
-- cannot leave a gap.
CREATE FUNCTION hookledger.append(
    seen_position bigint, seen_batch bigint, seen_key bytea,
    expected_head bigint, new_batch bigint, lines text[], part_counts smallint[],
    part_positions bigint[], part_slots smallint[], part_bytes bytea[]
) RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_head bigint := expected_head + cardinality(lines);
BEGIN
    IF new_head > expected_head THEN
        PERFORM pg_advisory_xact_lock(hookledger.append_lock());
    END IF;
    IF current_setting('idle_session_timeout') <> '0' THEN
        PERFORM pg_advisory_unlock_all(), set_config('idle_session_timeout', '0', false);
    END IF;
    IF NOT hookledger.remembers(seen_position, seen_batch, seen_key)
        OR expected_head IS DISTINCT FROM (SELECT coalesce(max(position), 0) FROM hookledger.events)
    THEN
        RETURN false;
    END IF;
    IF new_head > expected_head THEN
        -- In a FROM clause, unnest would copy every value once more.
        INSERT INTO hookledger.events
            SELECT generate_series(expected_head + 1, new_head), new_batch, unnest(part_counts), unnest(lines);
        IF cardinality(part_positions) > 0 THEN
            IF NOT (expected_head < ALL (part_positions) AND new_head >= ALL (part_positions)) THEN
                RAISE check_violation USING MESSAGE = 'a part belongs to no event of its batch';
            END IF;
            INSERT INTO hookledger.parts SELECT unnest(part_positions), unnest(part_slots), unnest(part_bytes);
        END IF;
        PERFORM pg_notify('hookledger', new_head::text);
    END IF;
    RETURN true;
END $$;

REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA hookledger FROM PUBLIC;
