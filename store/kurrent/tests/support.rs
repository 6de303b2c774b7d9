use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::TryStreamExt;
use hookledger_stand_in::{REAL_SERVER_VARIABLE, S3, StandIn, with_new_stream};
use hookledger_store::{Store, StoreError};
use object_store::aws::AmazonS3Builder;
use object_store::{ObjectStore, ObjectStoreExt};
use tempfile::TempDir;

/// The stream of a URL that names none.
pub const LEDGER: &str = "hookledger";

/// Where a new ledger may be made.
pub struct Place {
    pub url: String,
    pub sealed: String,
    pub s3: AmazonS3Builder,
    stand_in: Option<StandIn>,
    _home: TempDir,
}

impl Place {
    /// For tests that inject faults.
    pub fn on_a_stand_in() -> Self {
        let (stand_in, home) = (StandIn::start(), TempDir::new().unwrap());
        let sealed = home.path().join("sealed").display().to_string();
        // Never used, but a mistake must not send the client looking for credentials.
        let s3 = s3_at(&format!("http://{}", stand_in.address()));
        Self { url: stand_in.url(), sealed, s3, stand_in: Some(stand_in), _home: home }
    }

    /// On the real server, if one is named.
    pub fn in_a_folder() -> Self {
        let place = Self::on_a_stand_in();
        match std::env::var(REAL_SERVER_VARIABLE) {
            Ok(url) => Self { url: with_new_stream(&url), stand_in: None, ..place },
            Err(_) => place,
        }
    }

    pub fn in_s3() -> Self {
        Self::in_a_folder().with_s3()
    }

    pub fn with_s3(self) -> Self {
        let configure = |s3: AmazonS3Builder, (name, value): (&str, String)| {
            s3.with_config(name.to_lowercase().parse().unwrap(), value)
        };
        let s3 = S3::shared().variables().into_iter().fold(AmazonS3Builder::new(), configure);
        Self { sealed: S3::shared().new_place(), s3, ..self }
    }

    pub fn server(&self) -> &StandIn {
        self.stand_in.as_ref().unwrap()
    }

    pub fn open(&self) -> Arc<dyn Store> {
        self.try_open(&self.url, &self.sealed).unwrap()
    }

    pub fn try_open(&self, url: &str, sealed: &str) -> Result<Arc<dyn Store>, StoreError> {
        hookledger_kurrent::open_with(url, Some(sealed), self.s3.clone())
    }

    /// The message of an opening that waiting will not mend.
    #[track_caller]
    pub fn refusal(&self, url: &str, sealed: &str) -> String {
        match self.try_open(url, sealed).err() {
            Some(StoreError::Setup(message)) => message,
            other => panic!("{url} with {sealed} gave {other:?}"),
        }
    }

    /// The name and bytes of everything that is kept in one of the place's folders, drafts included.
    pub fn objects(&self, folder: &str) -> Vec<(PathBuf, Vec<u8>)> {
        let Some((bucket, prefix)) = self.sealed.strip_prefix("s3://").and_then(|rest| rest.split_once('/')) else {
            return files_in(&Path::new(&self.sealed).join(folder));
        };
        let s3 = self.s3.clone().with_bucket_name(bucket).build().unwrap();
        let read = async |object: object_store::ObjectMeta| {
            Ok((object.location.to_string().into(), s3.get(&object.location).await?.bytes().await?.into()))
        };
        block_on(async { s3.list(Some(&format!("{prefix}/{folder}").into())).and_then(read).try_collect().await })
            .unwrap()
    }

    pub fn holds(&self, text: &str) -> bool {
        let holds = |bytes: &[u8]| bytes.windows(text.len()).any(|window| window == text.as_bytes());
        ["parts", "keys"].into_iter().flat_map(|folder| self.objects(folder)).any(|(_, bytes)| holds(&bytes))
    }
}

pub fn s3_at(endpoint: &str) -> AmazonS3Builder {
    let s3 = AmazonS3Builder::new().with_endpoint(endpoint).with_allow_http(true);
    s3.with_access_key_id("tests").with_secret_access_key("not-a-secret")
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

fn files_in(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![(path.clone(), fs::read(path).unwrap())] })
        .collect()
}
