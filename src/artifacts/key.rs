//! The installation's own secret: it digests and encrypts what is kept of sensitive values.

use anyhow::Result;
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;

#[derive(Clone)]
pub struct Key(hmac::Key);

#[derive(Debug, thiserror::Error)]
#[error("it was encrypted under another key, or has been altered")]
pub struct Undecryptable;

impl Key {
    /// What encrypting adds: the tag and the nonce.
    pub const OVERHEAD: usize = 16 + NONCE_LEN;

    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    /// Without the key, not even a weak value can be guessed from it.
    pub fn digest(&self, value: &[u8]) -> String {
        hex::encode(hmac::sign(&self.0, &[b"digest:", value].concat()))
    }

    /// It can be decrypted only for the same `purpose`.
    pub fn encrypt(&self, purpose: &str, mut value: Vec<u8>) -> Result<Vec<u8>> {
        let nonce = self.cipher()?.seal_in_place_append_tag(Aad::from(purpose), &mut value)?;
        value.extend(nonce.as_ref());
        Ok(value)
    }

    pub fn decrypt(&self, purpose: &str, mut sealed: Vec<u8>) -> Result<Vec<u8>> {
        let nonce = sealed.split_off(sealed.len().saturating_sub(NONCE_LEN));
        let nonce = Nonce::try_assume_unique_for_key(&nonce).or(Err(Undecryptable))?;
        let length = self.cipher()?.open_in_place(nonce, Aad::from(purpose), &mut sealed).or(Err(Undecryptable))?.len();
        sealed.truncate(length);
        Ok(sealed)
    }

    fn cipher(&self) -> Result<RandomizedNonceKey> {
        Ok(RandomizedNonceKey::new(&AES_256_GCM, hmac::sign(&self.0, b"cipher").as_ref())?)
    }
}

#[cfg(test)]
mod tests {
    use super::Key;

    #[test]
    fn a_value_opens_only_with_its_key_and_for_its_purpose() {
        let sealed = Key::new(b"one").encrypt("a", b"value".into()).unwrap();
        assert_eq!(Key::new(b"one").decrypt("a", sealed.clone()).unwrap(), b"value");
        assert!(Key::new(b"two").decrypt("a", sealed.clone()).is_err());
        assert!(Key::new(b"one").decrypt("b", sealed).is_err());
    }
}
