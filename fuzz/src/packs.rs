//! The objects in which the KurrentDB store keeps sealed parts.

// Its crate would bring gRPC and S3 with it.
#[path = "../../store/kurrent/src/pack.rs"]
mod pack;

use bytes::Bytes;
use hookledger_store::{Entry, Part, PartId};

use self::pack::Pack;
use crate::Seeds;

fn packed(parts: Vec<Vec<u8>>) -> Vec<Bytes> {
    pack::split(1, &[Entry { line: Vec::new(), parts }]).0
}

pub fn seeds() -> Seeds {
    packed(vec![b"first".into(), Vec::new(), b"third".into()]).into_iter().map(Vec::from).collect()
}

pub fn check(input: &[u8]) {
    if let Some(pack) = Pack::decode(Bytes::copy_from_slice(input)) {
        assert_eq!(pack.size, input.len());
        if let Some(id) = pack.first() {
            pack.part(id);
            let rest = Pack::decode(pack.without(&[id]).unwrap()).unwrap();
            assert!(rest.part(id).is_none(), "an erased part is still there");
        }
    }

    let parts: Vec<_> = input.splitn(8, |byte| *byte == 0).map(Vec::from).collect();
    let Some(pack) = packed(parts.clone()).pop() else { return };
    let pack = Pack::decode(pack).unwrap();
    for (slot, part) in (0..).zip(parts) {
        assert_eq!(pack.part(PartId { position: 1, slot }), (!part.is_empty()).then_some(Ok(Part::Stored(part))));
    }
}
