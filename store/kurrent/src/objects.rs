//! The place of everything that must be erasable: an S3 bucket or a shared folder.

use std::error::Error as _;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use hookledger_store::StoreError;
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion};

use crate::folder::Folder;

pub(crate) const REQUESTS_AT_ONCE: usize = 16;
/// Says which ledger the place belongs to. While it is there, an object that is not found really is missing.
pub(crate) const MARKER: &str = "hookledger.json";
const RETRIES: usize = 3;
const RETRY_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Objects {
    /// As it was given, for messages.
    pub place: String,
    store: Arc<dyn ObjectStore>,
    folder: Option<Folder>,
}

pub(crate) struct Object {
    pub bytes: Bytes,
    pub version: UpdateVersion,
}

impl Objects {
    pub fn open(place: &str, s3: AmazonS3Builder) -> Result<Self, StoreError> {
        let wrong = |cause: &dyn std::fmt::Display| StoreError::Setup(format!("--sealed is wrong: {cause}"));
        let Some((scheme, rest)) = place.split_once("://") else {
            let folder = Folder::open(place.as_ref()).map_err(|error| wrong(&format!("{place}: {error}")))?;
            return Ok(Self { place: place.into(), store: folder.store.clone(), folder: Some(folder) });
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_bucket =
            !bucket.is_empty() && bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        if !scheme.eq_ignore_ascii_case("s3") || !is_bucket || prefix.contains('?') {
            return Err(wrong(&"it takes a folder, or s3://bucket/prefix with the rest in AWS_* variables"));
        }
        let retry = RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_TIME, ..RetryConfig::default() };
        // Not every service has bulk deletes, and objects go one at a time anyway.
        let s3 = s3.with_bucket_name(bucket).with_retry(retry).with_disable_bulk_delete(true);
        let prefix = Path::parse(prefix).map_err(|error| wrong(&error))?;
        let store = PrefixStore::new(s3.build().map_err(|error| wrong(&error))?, prefix);
        Ok(Self { place: place.into(), store: Arc::new(store), folder: None })
    }

    pub fn damaged(&self, name: &str, detail: &str) -> StoreError {
        StoreError::Damaged { file: PathBuf::from(&self.place).join(name), detail: detail.into() }
    }

    pub async fn get(&self, name: &str) -> Result<Option<Object>, StoreError> {
        let read = async {
            let found = self.store.get(&name.into()).await?;
            let version = UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
            Ok(Object { bytes: found.bytes().await?, version })
        };
        match read.await {
            Ok(object) => Ok(Some(object)),
            Err(Error::NotFound { .. }) => self.check_marker(name).await.map(|()| None),
            Err(error) => Err(self.error(&error)),
        }
    }

    /// Durably, unless the name is taken: then false.
    pub async fn create(&self, name: &str, bytes: Bytes) -> Result<bool, StoreError> {
        self.write(name, bytes, PutMode::Create).await
    }

    /// For an object that has one writer and holds nothing secret.
    pub async fn overwrite(&self, name: &str, bytes: Bytes) -> Result<(), StoreError> {
        self.write(name, bytes, PutMode::Overwrite).await.map(drop)
    }

    /// Durably and leaving no copy of the old bytes, unless another writer came first: then false.
    pub async fn replace(&self, name: &str, version: UpdateVersion, bytes: Bytes) -> Result<bool, StoreError> {
        match &self.folder {
            Some(folder) => folder.replace(name, version, bytes).await.map_err(|error| self.error(&error)),
            None => self.write(name, bytes, PutMode::Update(version)).await,
        }
    }

    async fn write(&self, name: &str, bytes: Bytes, mode: PutMode) -> Result<bool, StoreError> {
        if self.folder.is_some() {
            self.check_marker(name).await?;
        }
        match self.store.put_opts(&name.into(), bytes.into(), mode.into()).await {
            Ok(_) => Ok(true),
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(false),
            Err(error) => Err(self.error(&error)),
        }
    }

    pub async fn remove(&self, name: &str) -> Result<(), StoreError> {
        let removed = match &self.folder {
            Some(folder) => folder.remove(name).await,
            None => self.store.delete(&name.into()).await,
        };
        match removed {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.error(&error)),
        }
    }

    /// The names in `folder` that sort after `after`, in order.
    pub async fn list(&self, folder: &str, after: &str) -> Result<Vec<String>, StoreError> {
        let listed = match &self.folder {
            Some(root) => root.list(folder).await,
            None => {
                // An offset that is the folder itself would make SeaweedFS pass over the folder.
                let listing = match after {
                    "" => self.store.list(Some(&folder.into())),
                    _ => self.store.list_with_offset(Some(&folder.into()), &format!("{folder}/{after}").into()),
                };
                listing.map_ok(|object| object.location.filename().unwrap_or_default().to_owned()).try_collect().await
            }
        };
        let mut names: Vec<String> = listed.map_err(|error| self.error(&error))?;
        names.retain(|name| name.as_str() > after);
        names.sort_unstable();
        Ok(names)
    }

    /// A folder that is no longer mounted must not pass for an empty one.
    pub async fn check_marker(&self, wanted: &str) -> Result<(), StoreError> {
        if wanted == MARKER {
            return Ok(());
        }
        match self.store.head(&MARKER.into()).await {
            Ok(_) => Ok(()),
            Err(Error::NotFound { .. }) => {
                Err(StoreError::Unavailable(format!("{} has lost its {MARKER}: is it still mounted?", self.place)))
            }
            Err(error) => Err(self.error(&error)),
        }
    }

    fn error(&self, error: &Error) -> StoreError {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        let kind = causes.find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
        let text = format!("{}: {}", self.place, without_reply(&error.to_string()));
        match (error, kind) {
            (_, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)) => {
                StoreError::Full(self.place.clone().into())
            }
            (_, Some(io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem))
            | (Error::PermissionDenied { .. } | Error::Unauthenticated { .. }, _)
            | (Error::NotFound { .. } | Error::NotImplemented { .. }, _) => StoreError::Setup(text),
            _ => StoreError::Unavailable(text),
        }
    }
}

/// S3's replies may quote the session token, so only their code is kept.
fn without_reply(message: &str) -> String {
    let (before, reply) = message.split_once('<').unwrap_or((message, ""));
    let code = reply.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map_or("", |(code, _)| code);
    format!("{before}{code}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_error_keeps_only_the_code_of_a_reply() {
        let message = "400: <?xml?><Error><Code>ExpiredToken</Code><Token-0>secret</Token-0></Error>";
        assert_eq!(super::without_reply(message), "400: ExpiredToken");
    }
}
