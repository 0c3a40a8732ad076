//! The encodings of `Buffer`. Each function returns `None` for an unknown encoding.

use base64::engine::general_purpose::{GeneralPurpose, NO_PAD, STANDARD, URL_SAFE_NO_PAD};
use base64::{Engine, alphabet};

const LENIENT: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// The bytes that `text` stands for. Like Node, it skips or stops at what is not in the encoding.
pub(super) fn encode(text: String, encoding: String) -> Option<Vec<u8>> {
    Some(match encoding.to_lowercase().as_str() {
        "utf8" | "utf-8" => text.into_bytes(),
        "base64" | "base64url" => from_base64(&text),
        "hex" => text.as_bytes().as_chunks().0.iter().map_while(from_hex).collect(),
        "latin1" | "binary" | "ascii" => {
            text.encode_utf16().map(|unit| unit.to_le_bytes()[0]).collect()
        }
        _ => return None,
    })
}

pub(super) fn decode(bytes: Vec<u8>, encoding: String) -> Option<String> {
    Some(match encoding.to_lowercase().as_str() {
        "utf8" | "utf-8" => String::from_utf8_lossy(&bytes).into_owned(),
        "base64" => STANDARD.encode(bytes),
        "base64url" => URL_SAFE_NO_PAD.encode(bytes),
        "hex" => hex::encode(bytes),
        "latin1" | "binary" => bytes.into_iter().map(char::from).collect(),
        "ascii" => bytes.into_iter().map(|byte| char::from(byte & 0x7F)).collect(),
        _ => return None,
    })
}

fn from_base64(text: &str) -> Vec<u8> {
    let mut digits = text.split('=').next().unwrap_or(text).replace('-', "+").replace('_', "/");
    digits.retain(|digit| digit.is_ascii_alphanumeric() || matches!(digit, '+' | '/'));
    if digits.len() % 4 == 1 {
        digits.pop();
    }
    LENIENT.decode(digits).unwrap_or_default()
}

fn from_hex(pair: &[u8; 2]) -> Option<u8> {
    let [high, low] = pair.map(|digit| char::from(digit).to_digit(16));
    u8::try_from(high? * 16 + low?).ok()
}
