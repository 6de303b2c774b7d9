//! Reads the configuration file and the variables that stand for sources. Every error names the file, line and cause.

mod mistakes;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use hookledger_actors::apps;
use hookledger_actors::configuration::{Prepared, Resolver, as_meant};
use hookledger_actors::evidence::{SHORTEST_INTERVAL, Schedule};
use hookledger_schemas::command::{Declined, Object};
use hookledger_schemas::settings::{
    AUTO_PROVIDER, Auth, BUILT_IN_SOURCES, Confidential, Invalid, Retention, Route, Several, Source, Target,
    TargetKind, Tenant, check_name,
};
use hookledger_schemas::{DEFAULT_ENVIRONMENT, DEFAULT_TENANT, Span, check_declarations};
use ipnet::IpNet;
use secrecy::SecretString;
use serde::Deserialize;
use serde_path_to_error::Segment;
use toml::de::DeTable;

use self::mistakes::read_text;
pub use self::variables::secret_variable;
use self::variables::source_from_variable;
use crate::auth::settings::{SignIn, WrittenGitHub, WrittenOidc};

pub const DEFAULT_FILE: &str = "hookledger.toml";

#[derive(Clone, clap::Args)]
pub struct ConfigArgument {
    /// The configuration file [default: hookledger.toml, if there is one]
    #[arg(long, env = "HOOKLEDGER_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    public_url: Option<String>,
    admin_url: Option<String>,
    trusted_proxies: Several<String>,
    environment: Option<String>,
    retention: Option<Retention>,
    github: WrittenGitHub,
    oidc: BTreeMap<String, WrittenOidc>,
    checkpoints: Checkpoints,
    tenants: BTreeMap<String, Tenant>,
    sources: BTreeMap<String, Source>,
    targets: BTreeMap<String, Target>,
    routes: BTreeMap<String, Route>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Checkpoints {
    every: Option<Span>,
    witness: Option<String>,
}

/// What the HTTP layer needs of the file.
#[derive(Default)]
pub struct Site {
    pub public_url: Option<String>,
    pub admin_url: Option<String>,
    pub trusted_proxies: Vec<IpNet>,
    pub sign_in: SignIn,
}

pub struct Config {
    pub site: Site,
    pub environment: String,
    pub declared: Vec<Prepared>,
    pub retention: Retention,
    pub github: apps::Settings,
    pub checkpoints: Schedule,
    pub warnings: Vec<String>,
    pub places: Places,
}

/// Where each declared object is written, in their order.
pub struct Places(Vec<String>);

impl Places {
    pub fn explain(&self, declined: &Declined) -> anyhow::Error {
        match declined {
            Declined::BadDeclaration { index, cause } => anyhow!("{}: {cause}", self.0[*index]),
            other => anyhow!("{other}"),
        }
    }
}

impl ConfigArgument {
    pub fn path(&self) -> Option<&Path> {
        self.config.as_deref().or(Some(Path::new(DEFAULT_FILE)).filter(|path| path.exists()))
    }

    pub fn load(&self) -> anyhow::Result<Config> {
        let text = self.path().map(read_text).transpose()?.unwrap_or_default();
        Document::parse(self.path().unwrap_or(Path::new(DEFAULT_FILE)), &text)?.read()
    }

    pub fn public_url(&self) -> anyhow::Result<Option<String>> {
        self.peek(|_, written| written.public_url.map(|url| url.trim_end_matches('/').into()))
    }

    /// The file's sources, each with its first secret or why that cannot be had.
    #[expect(clippy::type_complexity, reason = "the one caller takes it apart at once")]
    pub fn sources(&self) -> anyhow::Result<BTreeMap<String, (Source, Result<SecretString, String>)>> {
        self.peek(|document, written| {
            let with_secret = |(id, source): (String, Source)| {
                let first = source.secret.as_ref().and_then(|secrets| secrets.0.first());
                let secret = first.map_or(Err(format!("the source {id} has none")), |first| document.resolve(first));
                (id, (source, secret))
            };
            written.sources.into_iter().map(with_secret).collect()
        })
    }

    /// Reads the file and checks nothing else, so a sender needs only the variable of the source that it signs for.
    fn peek<T: Default>(&self, pick: impl FnOnce(&Document, Written) -> T) -> anyhow::Result<T> {
        let Some(path) = self.path() else { return Ok(T::default()) };
        let text = read_text(path)?;
        let document = Document::parse(path, &text)?;
        Ok(pick(&document, document.written()?))
    }
}

struct Document<'a> {
    path: &'a Path,
    text: &'a str,
    table: DeTable<'a>,
    line_starts: Vec<usize>,
}

impl<'a> Document<'a> {
    fn parse(path: &'a Path, text: &'a str) -> anyhow::Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let line_starts = text.match_indices('\n').map(|(offset, _)| offset + 1).collect();
        let mut document = Self { path, text, table: DeTable::new(), line_starts };
        document.table = DeTable::parse(text).map_err(|error| document.syntax(&error))?.into_inner();
        Ok(document)
    }

    /// Only the message is shown: the library's own rendering quotes the line, which may hold a secret.
    fn syntax(&self, error: &toml::de::Error) -> anyhow::Error {
        anyhow!("{}: {}", self.place_of(error), error.message())
    }

    fn written(&self) -> anyhow::Result<Written> {
        if let Some(offset) = mistakes::unexpanded_variable(&self.table) {
            bail!("{}: a variable in a string is not expanded; write {{ env = \"NAME\" }}", self.at(offset));
        }
        let values = toml::Deserializer::parse(self.text).map_err(|error| self.syntax(&error))?;
        serde_path_to_error::deserialize(values).map_err(|error| {
            let keys = error.path().iter().filter_map(|segment| match segment {
                Segment::Map { key } => Some(key.as_str()),
                _ => None,
            });
            let keys: Vec<_> = keys.collect();
            let cause = mistakes::reworded(&keys, error.inner().message());
            anyhow!("{}: {}: {cause}", self.place_of(error.inner()), keys.join("."))
        })
    }

    fn place_of(&self, error: &toml::de::Error) -> String {
        self.at(error.span().map_or(0, |span| span.start))
    }

    fn at(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), self.line_starts.partition_point(|start| *start <= offset) + 1)
    }

    /// The offset of the deepest of these keys that the file has.
    fn offset(&self, keys: &[&str]) -> usize {
        let (mut table, mut offset) = (Some(&self.table), 0);
        for key in keys {
            let Some((name, value)) = table.and_then(|table| table.get_key_value(*key)) else { break };
            (table, offset) = (value.get_ref().as_table(), name.span().start);
        }
        offset
    }

    fn invalid(&self, within: &[&str], invalid: &Invalid) -> anyhow::Error {
        let keys = [within, &[invalid.field]].concat();
        let cause = invalid.cause.strip_prefix(&format!("{}: ", invalid.field)).unwrap_or(&invalid.cause);
        anyhow!("{}: {}: {cause}", self.at(self.offset(&keys)), keys.join("."))
    }

    fn resolve(&self, reference: &Confidential) -> Result<SecretString, String> {
        let text = match reference {
            Confidential::Given(text) => return Ok(text.clone()),
            Confidential::Env(name) => std::env::var(name).map_err(|error| match error {
                std::env::VarError::NotPresent => mistakes::unset_variable(name),
                std::env::VarError::NotUnicode(_) => format!("the variable {name} is not UTF-8"),
            }),
            Confidential::File(path) => {
                return read_secret(&self.path.with_file_name(path)).map_err(|error| error.to_string());
            }
        };
        text.map(SecretString::from)
    }

    fn read(&self) -> anyhow::Result<Config> {
        let mut written = self.written()?;
        let mut site = site(&written).map_err(|invalid| self.invalid(&[], &invalid))?;
        let github = self.providers(&mut written, &mut site.sign_in)?;
        let environment = written.environment.take().unwrap_or(DEFAULT_ENVIRONMENT.into());
        check_name("environment", &environment).map_err(|invalid| self.invalid(&[], &invalid))?;
        let checkpoints = schedule(&written).map_err(|invalid| self.invalid(&["checkpoints"], &invalid))?;
        let (warnings, retention) = (warnings(&written), written.retention.unwrap_or_default());
        let (declared, places): (Vec<_>, _) = self.objects(written)?.into_iter().unzip();
        let places = Places(places);
        let objects: Vec<Object> = declared.iter().map(|prepared| prepared.object.clone()).collect();
        check_declarations(&objects).map_err(|declined| places.explain(&declined))?;
        Ok(Config { site, environment, declared, github, retention, checkpoints, warnings, places })
    }

    fn providers(&self, written: &mut Written, sign_in: &mut SignIn) -> anyhow::Result<apps::Settings> {
        let resolve = |reference: &Confidential| self.resolve(reference);
        for (name, provider) in std::mem::take(&mut written.oidc) {
            let read = provider
                .read(&name, &Resolver(&resolve))
                .map_err(|invalid| self.invalid(&["oidc", &name], &invalid))?;
            sign_in.oidc.insert(name, read);
        }
        let read = std::mem::take(&mut written.github).read(&Resolver(&resolve));
        let (github, client) = read.map_err(|invalid| self.invalid(&["github"], &invalid))?;
        sign_in.github_client = client;
        Ok(github)
    }

    /// Each object with its place, in an order in which none comes before one that it names.
    fn objects(&self, written: Written) -> anyhow::Result<Vec<(Prepared, String)>> {
        let resolve = |reference: &Confidential| self.resolve(reference);
        let resolver = Resolver(&resolve);
        let mut objects = Vec::new();
        for name in BUILT_IN_SOURCES.into_iter().filter(|name| !written.sources.contains_key(*name)) {
            objects.extend(source_from_variable(name, &resolver)?);
        }
        let mut add = |section: &str, id: &str, prepared: Result<Prepared, Invalid>| {
            let prepared = prepared.map_err(|invalid| self.invalid(&[section, id], &invalid))?;
            objects.push((prepared, format!("{}: {section}.{id}", self.at(self.offset(&[section, id])))));
            anyhow::Ok(())
        };
        for (id, tenant) in &written.tenants {
            add("tenants", id, Prepared::tenant(id, tenant.clone()))?;
        }
        for (id, mut source) in written.sources {
            if source.provider == AUTO_PROVIDER && written.tenants.contains_key(&id) {
                source.tenant.get_or_insert_with(|| id.as_str().into());
            }
            let prepared = check_secrets(&source.secret).and_then(|()| Prepared::source(&id, source, &resolver, None));
            add("sources", &id, prepared)?;
        }
        for (id, target) in written.targets {
            let prepared = check_secrets(&target.secret).and_then(|()| Prepared::target(&id, target, &resolver, None));
            add("targets", &id, prepared)?;
        }
        let mut routes: Vec<_> = written.routes.into_iter().collect();
        routes.sort_by_cached_key(|(id, _)| self.offset(&["routes", id]));
        let mut written_before = BTreeMap::new();
        for (id, mut route) in routes {
            let rank = written_before.entry(route.tenant.clone().unwrap_or(DEFAULT_TENANT.into())).or_insert(0);
            *rank += 1;
            route.order.get_or_insert(*rank);
            add("routes", &id, Prepared::route(&id, route))?;
        }
        Ok(objects)
    }
}

/// Blanks that an editor or `echo` leaves round a secret cannot be seen, and would have every webhook refused.
pub fn read_secret(file: &Path) -> anyhow::Result<SecretString> {
    Ok(as_meant(&read_text(file)?).trim().into())
}

/// In the API an empty list removes the secrets. In a file it is a template that was not filled in.
fn check_secrets(secrets: &Option<Several<Confidential>>) -> Result<(), Invalid> {
    Invalid::unless(secrets.as_ref().is_none_or(|secrets| !secrets.0.is_empty()), "secret", "the list is empty")
}

fn site(written: &Written) -> Result<Site, Invalid> {
    let base = |field, url: &Option<String>| {
        let checked = url
            .as_deref()
            .map(|url| hookledger_outbound::check_url(url, true).map(|_| url.trim_end_matches('/').to_owned()));
        checked.transpose().map_err(|error| Invalid::new(field, error))
    };
    let network = |text: &String| {
        let parsed = text.parse().or_else(|_| text.parse::<std::net::IpAddr>().map(IpNet::from));
        parsed.map_err(|_| {
            Invalid::new("trusted_proxies", format_args!("{text:?} is not an address or a range such as 10.0.0.0/8"))
        })
    };
    Ok(Site {
        public_url: base("public_url", &written.public_url)?,
        admin_url: base("admin_url", &written.admin_url)?,
        trusted_proxies: written.trusted_proxies.0.iter().map(network).collect::<Result<_, _>>()?,
        sign_in: SignIn::default(),
    })
}

/// The witness is a target of the file, which no tenant can point elsewhere.
fn schedule(written: &Written) -> Result<Schedule, Invalid> {
    let every = written.checkpoints.every.unwrap_or(Schedule::default().every);
    Invalid::unless(every >= SHORTEST_INTERVAL, "every", format_args!("must be {SHORTEST_INTERVAL} or more"))?;
    let witness = written.checkpoints.witness.as_deref().map(|id| {
        let target = written.targets.get(id).filter(|target| target.kind == TargetKind::Http);
        let target =
            target.ok_or_else(|| Invalid::new("witness", format_args!("this file has no HTTP target {id:?}")))?;
        // Each refresh of a token is an event, which calls for another checkpoint.
        let is_oauth = matches!(target.auth.as_deref(), Some(Auth::Oauth(_)));
        Invalid::unless(!is_oauth, "witness", "a witness takes a fixed `auth`, not `oauth`")?;
        Ok::<_, Invalid>((target.tenant.clone().unwrap_or(DEFAULT_TENANT.into()), id.into()))
    });
    Ok(Schedule { every, witness: witness.transpose()? })
}

fn warnings(written: &Written) -> Vec<String> {
    let is_secretless = |source: &Source| source.secret.is_none() && source.needs_secret();
    let secretless = written.sources.iter().filter(|(_, source)| is_secretless(source));
    let lossy =
        written.sources.iter().filter_map(|(id, source)| Some(format!("the source {id}: {}", source.warning()?)));
    secretless.map(|(id, _)| format!("the source {id} has no secret, so it is disabled")).chain(lossy).collect()
}
