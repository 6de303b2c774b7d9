//! A gateway's clock, moved by libfaketime.

use std::fs;
use std::path::Path;

use super::Gateway;

impl Gateway {
    /// Gives an offset such as `+400d`: from the next start the first time, and after that within a second.
    pub fn set_clock(&mut self, offset: &str) {
        let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
        assert!(Path::new(&library).exists(), "libfaketime is not installed");
        let (draft, file) = (self.path("offset.new"), self.path("offset"));
        fs::write(&draft, offset).unwrap();
        fs::rename(draft, &file).unwrap();
        let variables = [
            ("LD_PRELOAD", &*library),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ("FAKETIME_TIMESTAMP_FILE", file.to_str().unwrap()),
            ("FAKETIME_CACHE_DURATION", "1"),
        ];
        self.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    }

    pub fn with_clock(mut self, offset: &str) -> Self {
        self.set_clock(offset);
        self
    }
}
