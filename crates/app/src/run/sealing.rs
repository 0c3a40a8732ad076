//! Lets a run read back what the user gave it, though the journal holds no secret.
//!
//! A launch or a mission's fact that holds one is stored redacted, with the original beside it,
//! encrypted. The key is in a file that no agent can read and no backup holds.

use std::fs;
use std::io::{ErrorKind, Write as _};
use std::path::PathBuf;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use muleteer_core::{Event, Fault, Secrets};
use muleteer_journal::Writer;
use muleteer_mission::Mission;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::App;

const KEY_FILE: &str = "sealing.key";
const KEY_BYTES: usize = 32;

/// Encrypts and decrypts with the key of one data folder.
pub(crate) struct Sealer {
    folder: PathBuf,
}

impl App {
    pub(crate) fn sealer(&self) -> Sealer {
        Sealer { folder: self.folders.data.clone() }
    }
}

impl Sealer {
    /// Redacts `value`, and gives the encrypted original if that changed it.
    ///
    /// If no key can be made, the text that it gives is one that [`Self::unseal`] refuses.
    pub(crate) fn seal(&self, value: &mut Value, secrets: &Secrets) -> Option<String> {
        let original = value.clone();
        secrets.scrub_json(value);
        (*value != original).then(|| self.encrypt(&original).unwrap_or_default())
    }

    /// The original, unless the key that sealed it is gone.
    pub(crate) fn unseal(&self, sealed: &str) -> Option<Value> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, text) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let text = self.key()?.open_in_place(Nonce::from(&*nonce), Aad::empty(), text).ok()?;
        serde_json::from_slice(text).ok()
    }

    /// A mission's `fact` as the journal is to hold it.
    pub(crate) fn seal_fact(&self, mut fact: Value, secrets: &Secrets) -> Value {
        match self.seal(&mut fact, secrets) {
            Some(original) => json!({"sealed": {"redacted": fact, "original": original}}),
            None => fact,
        }
    }

    /// The mission of the run that `journal` holds, as it was before it was redacted.
    pub(crate) fn replay_mission(&self, journal: &Writer) -> Result<Mission, Fault> {
        crate::run::mission::fold(|visit| {
            journal.replay(|mut record| {
                if let Event::Mission(fact) = &mut record.event
                    && let Some(sealed) = fact["sealed"]["original"].as_str()
                    && let Some(original) = self.unseal(sealed)
                {
                    *fact = original;
                }
                visit(record);
            })
        })
    }

    fn encrypt(&self, value: &Value) -> Option<String> {
        let key = self.key().or_else(|| self.make_key())?;
        let mut text = value.to_string().into_bytes();
        let nonce = key.seal_in_place_append_tag(Aad::empty(), &mut text).ok()?;
        Some(BASE64_STANDARD.encode([&nonce.as_ref()[..], &text].concat()))
    }

    fn key(&self) -> Option<RandomizedNonceKey> {
        RandomizedNonceKey::new(&AES_256_GCM, &fs::read(self.folder.join(KEY_FILE)).ok()?).ok()
    }

    fn make_key(&self) -> Option<RandomizedNonceKey> {
        let mut key = [0; KEY_BYTES];
        aws_lc_rs::rand::fill(&mut key).ok()?;
        // Only its owner can read a temporary file.
        let mut file = NamedTempFile::new_in(&self.folder).ok()?;
        file.write_all(&key).and_then(|()| file.as_file().sync_all()).ok()?;
        match file.persist_noclobber(self.folder.join(KEY_FILE)) {
            Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => None,
            // Another process may have made one first.
            _ => self.key(),
        }
    }
}
