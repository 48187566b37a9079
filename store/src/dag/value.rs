//! Blocks as values of the IPLD data model, and back.

use ipld_core::ipld::Ipld;

use crate::codec::{DAG_CBOR, DAG_JSON, DAG_PB, RAW, invalid};
use crate::{Error, Result};

/// The value that `block` holds. A raw block is bytes.
pub fn decode(codec: u64, block: &[u8]) -> Result<Ipld> {
    match codec {
        RAW => Ok(Ipld::Bytes(block.to_vec())),
        DAG_PB => ipld_dagpb::to_ipld(block).map_err(invalid("dag-pb")),
        DAG_CBOR => serde_ipld_dagcbor::from_slice(block).map_err(invalid("dag-cbor")),
        DAG_JSON => {
            let value = serde_ipld_dagjson::from_slice(block).map_err(invalid("dag-json"))?;
            refuse_rounded_integers(block).map(|()| value)
        }
        _ => Err(Error::UnsupportedCodec { codec }),
    }
}

/// The canonical block for `value`, if the codec can hold it and give it back.
pub fn encode(codec: u64, value: &Ipld) -> Result<Vec<u8>> {
    let (name, block) = match (codec, value) {
        (RAW, Ipld::Bytes(bytes)) => return Ok(bytes.clone()),
        (RAW, _) => return Err(invalid("raw")("it can hold only bytes")),
        (DAG_PB, _) => ("dag-pb", ipld_dagpb::from_ipld(value).map_err(invalid("dag-pb"))?),
        (DAG_CBOR, _) => {
            ("dag-cbor", serde_ipld_dagcbor::to_vec(value).map_err(invalid("dag-cbor"))?)
        }
        (DAG_JSON, _) => {
            ("dag-json", serde_ipld_dagjson::to_vec(value).map_err(invalid("dag-json"))?)
        }
        _ => return Err(Error::UnsupportedCodec { codec }),
    };
    // The encoders take values that would read back as others, such as a map with the key "/".
    if decode(codec, &block)? != *value {
        return Err(invalid(name)("it cannot hold this value exactly"));
    }
    Ok(block)
}

/// The JSON parser reads an integer beyond 64 bits as the nearest float. `json` is valid.
fn refuse_rounded_integers(json: &[u8]) -> Result<()> {
    let (mut in_string, mut escaped) = (false, false);
    let mut tokens = json.split(|&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        in_string || !b"0123456789+-.eE".contains(&byte)
    });
    let is_rounded = |token: &[u8]| {
        let token = String::from_utf8_lossy(token);
        token.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
            && token.parse::<i64>().is_err()
            && token.parse::<u64>().is_err()
    };
    match tokens.any(|token| !token.is_empty() && is_rounded(token)) {
        true => Err(invalid("dag-json")("an integer needs more than 64 bits")),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_is_changed_on_the_way() {
        for exact in
            [r#"["\"123456789012345678901234567890\\",true,1e+30]"#, "18446744073709551615"]
        {
            assert!(decode(DAG_JSON, exact.as_bytes()).is_ok(), "{exact}");
        }
        for rounded in [r#"["\\",18446744073709551616]"#, "-9223372036854775809"] {
            assert!(decode(DAG_JSON, rounded.as_bytes()).is_err(), "{rounded}");
        }
        let like_a_link = Ipld::Map([("/".to_owned(), Ipld::from("bafkqaaa"))].into());
        assert!(encode(DAG_CBOR, &like_a_link).is_ok());
        assert!(encode(DAG_JSON, &like_a_link).is_err());
    }
}
