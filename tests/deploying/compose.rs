use std::process::{Command, Output};

use serde_json::{Map, Value};

use super::{project_file, project_text};
use crate::support::Gateway;

const PASSWORDS: [(&str, &str); 2] =
    [("DATABASE_PASSWORD", "serving-31c7"), ("DATABASE_ADMIN_PASSWORD", "owning-9e04")];
/// The arguments that choose a profile, and its gateway's service.
const PROFILES: [(&[&str], &str); 2] = [(&[], "hookledger"), (&["--profile", "postgres"], "hookledger-postgres")];

fn config(profile: &[&str], variables: &[(&str, &str)]) -> Output {
    let mut compose = Command::new("docker-compose");
    compose.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).envs(variables.iter().copied());
    compose.current_dir(project_file(".")).args(["--env-file", "/dev/null"]).args(profile);
    compose.args(["config", "--format", "json"]).output().unwrap()
}

fn services(profile: &[&str]) -> Map<String, Value> {
    let output = config(profile, &PASSWORDS);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["services"].as_object().unwrap().clone()
}

fn list<'a>(service: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    service[key].as_array().into_iter().flatten()
}

#[test]
#[ignore = "needs docker-compose"]
fn each_profile_runs_one_gateway_with_its_database_and_a_viewer() {
    for ((profile, gateway), database) in PROFILES.into_iter().zip(["kurrentdb", "postgres"]) {
        let services = services(profile);
        let environment = &services[gateway]["environment"];
        let store = url::Url::parse(environment["HOOKLEDGER_STORE"].as_str().unwrap()).unwrap();
        assert_eq!((store.scheme(), store.host_str()), (database, Some(database)));
        assert_eq!(environment["OTEL_EXPORTER_OTLP_ENDPOINT"], "http://jaeger:4318");
        assert!(services.len() == 4 && services.contains_key(database) && services.contains_key("jaeger"));
        for folder in ["/data", "/keys"].into_iter().chain(environment["HOOKLEDGER_SEALED"].as_str()) {
            assert!(list(&services[gateway], "volumes").any(|volume| volume["target"] == folder), "{folder}");
        }
        let binds =
            services.values().flat_map(|service| list(service, "volumes")).filter(|volume| volume["type"] == "bind");
        binds.for_each(|bind| assert!(project_file(bind["source"].as_str().unwrap()).exists(), "{bind}"));
    }
}

#[test]
#[ignore = "needs docker-compose"]
fn only_ingress_is_published_beyond_loopback() {
    for (profile, gateway) in PROFILES {
        let (services, mut public) = (services(profile), Vec::new());
        for (name, service) in &services {
            assert_ne!(service["network_mode"], "host");
            let ports = list(service, "ports").filter(|port| port["host_ip"] != "127.0.0.1");
            public.extend(ports.map(|port| (name.as_str(), port["target"].as_u64().unwrap())));
        }
        assert_eq!(public, [(gateway, 8080)]);
    }
}

#[test]
#[ignore = "needs docker-compose"]
fn there_is_no_default_password() {
    let [(_, serving), (_, owning)] = PASSWORDS;
    for (profile, gateway) in PROFILES {
        for (given, (wanted, _)) in PASSWORDS.into_iter().zip(PASSWORDS.into_iter().rev()) {
            for output in [config(profile, &[given]), config(profile, &[given, (wanted, "")])] {
                assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(wanted));
            }
        }
        let services = services(profile);
        for (name, value) in services.values().filter_map(|service| service["environment"].as_object()).flatten() {
            assert!(!name.contains("PASSWORD") || value == serving || value == owning, "{name}");
            assert!(!name.contains("INSECURE") && !name.contains("AUTH_METHOD"), "{name}");
        }
        let gateway = services[gateway].to_string();
        assert!(gateway.contains(serving) && !gateway.contains(owning));
    }
    // Its built-in users would have the password `changeit`.
    let kurrentdb = &services(&[])["kurrentdb"]["environment"];
    assert_eq!(
        ["OPS", "ADMIN"].map(|user| &kurrentdb[format!("KURRENTDB_DEFAULT_{user}_PASSWORD")]),
        [serving, owning]
    );
}

#[test]
#[ignore = "needs docker-compose"]
fn the_gateway_has_no_privileges() {
    let dockerfile = project_text("Dockerfile");
    let last_stage = dockerfile.rsplit("FROM ").next().unwrap();
    assert_eq!(last_stage.lines().rfind(|line| line.starts_with("USER ")), Some("USER 10001:10001"));
    for (profile, gateway) in PROFILES {
        let gateway = &services(profile)[gateway];
        assert!(["user", "privileged", "cap_add"].iter().all(|key| gateway[key].is_null()));
        assert!(gateway["read_only"] == true && gateway["cap_drop"][0] == "ALL");
    }
}

#[test]
fn the_configuration_that_compose_mounts_is_valid_and_its_health_check_passes() {
    let gateway = Gateway::running(&project_text("deploy/config/hookledger.toml"));
    assert!(gateway.command(&["status"]).output().unwrap().status.success());
}
