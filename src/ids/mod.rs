//! Users' ids, and the dense node numbers that stand for them.
//!
//! An id becomes a [`Key`] while its file is decoded, in any order and on any thread. Keys become
//! nodes in event order, so a node's number depends on the data alone.

mod directory;
mod numbering;
mod sets;

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Mutex;

use hashbrown::HashTable;
use prefetch_index::prefetch_index;
use serde::{Deserialize, Serialize};

pub(crate) use directory::Directory;
pub(crate) use numbering::{End, Numbering};
pub(crate) use sets::NodeSet;

use crate::control::lock;
pub(crate) use crate::event::Key;

/// Keys from here up refer to stored text, which also serves for the rare integers that large.
const FIRST_TEXT: Key = Key::MAX - (1 << 44);
/// Text is spread over this many locks so that decoding threads rarely wait.
const SHELVES: usize = 16;

/// Many texts outgrow the cache, so this many have their misses taken together.
const GROUP: usize = 32;

/// Fewer new texts than this are not worth a sweep.
const LEAST_SWEPT: usize = 1 << 12;

/// A node's id as the data gave it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Id {
    /// An id from an integer column.
    Integer(i128),
    /// An id from a text column.
    Text(String),
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(out),
            Self::Text(text) => text.fmt(out),
        }
    }
}

/// An id in a form that outlives its [`Ids`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Stored {
    Integer(Key),
    Text(String),
}

/// The ids of one data set.
#[derive(Default)]
pub(crate) struct Ids {
    hasher: foldhash::fast::RandomState,
    shelves: [Mutex<Shelf>; SHELVES],
    /// The number of texts that the last sweep kept.
    swept: Mutex<usize>,
}

#[derive(Default)]
struct Shelf {
    /// Each text's span in `bytes`, and its number on this shelf.
    index: HashTable<(usize, u32, u32)>,
    bytes: Vec<u8>,
    /// By number. The numbers of texts that were swept away are used again.
    spans: Vec<(usize, u32)>,
    vacant: Vec<u32>,
}

impl Ids {
    pub fn integer_key(&self, number: i128) -> Key {
        match Key::try_from(number) {
            Ok(key) if key < FIRST_TEXT => key,
            _ => self.text_key(&number.to_string()),
        }
    }

    pub fn text_key(&self, text: &str) -> Key {
        let mut keys = Vec::new();
        self.text_keys(1, |_| text.as_bytes(), &mut keys);
        keys[0]
    }

    /// Appends the keys of `count` texts. `7` is the integer 7, while `007` and `+7` are text.
    pub fn text_keys<'a>(&self, count: usize, text_at: impl Fn(usize) -> &'a [u8], keys: &mut Vec<Key>) {
        let first = keys.len();
        let mut waiting: [Vec<(usize, u64)>; SHELVES] = Default::default();
        keys.extend((0..count).map(|at| {
            plain_integer(text_at(at)).unwrap_or_else(|| {
                let hash = self.hasher.hash_one(text_at(at));
                waiting[(hash >> 40) as usize % SHELVES].push((at, hash));
                FIRST_TEXT
            })
        }));
        for (number, texts) in waiting.iter().enumerate().filter(|(_, texts)| !texts.is_empty()) {
            let Shelf { index, bytes, spans, vacant } = &mut *lock(&self.shelves[number]);
            for (turn, &(at, hash)) in texts.iter().enumerate() {
                if turn % GROUP == 0 {
                    for &(at, hash) in texts[turn..].iter().take(GROUP) {
                        prefetch_index(text_at(at), 0);
                        if let Some(&(start, len, _)) = index.iter_hash(hash).next() {
                            [start, start + len as usize].into_iter().for_each(|at| prefetch_index(&bytes[..], at));
                        }
                    }
                }
                let text = text_at(at);
                let stored = |&(start, len, _): &(usize, u32, u32)| &bytes[start..][..len as usize];
                let place = match index.find(hash, |entry| stored(entry) == text) {
                    Some(entry) => entry.2,
                    None => {
                        let place = vacant.pop().unwrap_or(spans.len() as u32);
                        let entry = (bytes.len(), text.len() as u32, place);
                        index.insert_unique(hash, entry, |entry| self.hasher.hash_one(stored(entry)));
                        bytes.extend_from_slice(text);
                        spans.resize(spans.len().max(place as usize + 1), (0, 0));
                        spans[place as usize] = (entry.0, entry.1);
                        entry.2
                    }
                };
                keys[first + at] += (place as usize * SHELVES + number) as Key;
            }
        }
    }

    pub fn is_text(key: Key) -> bool {
        key >= FIRST_TEXT
    }

    fn with_text<T>(&self, key: Key, look: impl FnOnce(&[u8]) -> T) -> T {
        let place = (key - FIRST_TEXT) as usize;
        let shelf = lock(&self.shelves[place % SHELVES]);
        let (start, len) = shelf.spans[place / SHELVES];
        look(&shelf.bytes[start..][..len as usize])
    }

    pub fn text(&self, key: Key) -> String {
        if Self::is_text(key) {
            self.with_text(key, |text| String::from_utf8_lossy(text).into_owned())
        } else {
            key.to_string()
        }
    }

    /// Whether the texts have grown by half since the last sweep, which is what repays another.
    pub fn wants_sweep(&self) -> bool {
        let texts: usize = self.shelves.iter().map(|shelf| lock(shelf).index.len()).sum();
        texts > *lock(&self.swept) * 3 / 2 + LEAST_SWEPT
    }

    /// Drops every text but those of `kept`. No other key may be in use, or be made meanwhile.
    pub fn sweep(&self, kept: impl Iterator<Item = Key>) {
        let mut marks: [NodeSet; SHELVES] = Default::default();
        for place in kept.filter(|&key| Self::is_text(key)).map(|key| (key - FIRST_TEXT) as usize) {
            marks[place % SHELVES].insert((place / SHELVES) as u32);
        }
        let mut texts = 0;
        for (shelf, marks) in self.shelves.iter().zip(marks) {
            let Shelf { index, bytes, spans, vacant } = &mut *lock(shelf);
            let old = std::mem::take(bytes);
            index.retain(|(start, len, place)| {
                let (text, is_kept) = (&old[*start..][..*len as usize], marks.contains(*place));
                *start = bytes.len();
                spans[*place as usize] = if is_kept { (*start, *len) } else { (0, 0) };
                if is_kept {
                    bytes.extend_from_slice(text)
                } else {
                    vacant.push(*place)
                }
                is_kept
            });
            texts += index.len();
        }
        *lock(&self.swept) = texts;
    }

    pub fn stored(&self, key: Key) -> Stored {
        if Self::is_text(key) { Stored::Text(self.text(key)) } else { Stored::Integer(key) }
    }

    pub fn key(&self, stored: &Stored) -> Key {
        match stored {
            Stored::Integer(key) => *key,
            Stored::Text(text) => self.text_key(text),
        }
    }

    /// A hash of the id that is the same in every run.
    pub fn stable_hash(&self, key: Key) -> u64 {
        if Self::is_text(key) { self.with_text(key, xxhash_rust::xxh3::xxh3_64) } else { key as u64 }
    }
}

/// The integer whose usual spelling is exactly `text`.
#[inline]
fn plain_integer(text: &[u8]) -> Option<Key> {
    match text {
        [b'0'] => Some(0),
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => lexical_core::parse(text).ok().filter(|&key| key < FIRST_TEXT),
        _ => None,
    }
}
