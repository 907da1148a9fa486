//! The entries of a map, in the order in which they were written, and found by name.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

/// Up to this many entries are searched one by one, which is as fast as hashing and takes no room.
const FEW: usize = 16;

pub(crate) trait Named {
    fn name(&self) -> &str;
}

#[derive(Clone, Debug)]
pub(crate) struct Entries<E>(Store<E>);

#[derive(Clone, Debug)]
enum Store<E> {
    /// Most maps: small, with nothing hidden, and unchanged since they were parsed.
    Packed(Box<[E]>),
    Growing(Box<Table<E>>),
}

#[derive(Clone, Debug)]
struct Table<E> {
    visible: Vec<E>,
    hidden: Vec<E>,
    /// Indexes into `visible`. It is empty while those are few.
    index: HashTable<u32>,
    hasher: RandomState,
}

impl<E> Default for Entries<E> {
    fn default() -> Self {
        Self(Store::Packed(Box::default()))
    }
}

impl<E: Named> Entries<E> {
    /// What a YAML reader sees.
    pub(crate) fn visible(&self) -> &[E] {
        match &self.0 {
            Store::Packed(entries) => entries,
            Store::Growing(table) => &table.visible,
        }
    }

    /// No entry may be renamed through it.
    pub(crate) fn visible_mut(&mut self) -> &mut [E] {
        match &mut self.0 {
            Store::Packed(entries) => entries,
            Store::Growing(table) => &mut table.visible,
        }
    }

    /// What a YAML reader does not see: `<<` itself, and entries that a later one overrides.
    pub(crate) fn hidden(&self) -> &[E] {
        if let Store::Growing(table) = &self.0 { &table.hidden } else { &[] }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&E> {
        self.find(name).map(|at| &self.visible()[at])
    }

    pub(crate) fn get_mut(&mut self, name: &str) -> Option<&mut E> {
        self.find(name).map(|at| &mut self.visible_mut()[at])
    }

    /// An entry of the same name gives up its place, and is returned.
    pub(crate) fn insert(&mut self, entry: E) -> Option<E> {
        if let Some(old) = self.get_mut(entry.name()) {
            return Some(std::mem::replace(old, entry));
        }
        let table = self.table();
        table.visible.push(entry);
        table.complete_index();
        None
    }

    /// The same, but the earlier entry stays as a hidden one.
    pub(crate) fn insert_over(&mut self, entry: E) {
        if let Some(old) = self.insert(entry) {
            self.hide(old);
        }
    }

    pub(crate) fn hide(&mut self, entry: E) {
        self.table().hidden.push(entry);
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<E> {
        let at = self.find(name)?;
        let table = self.table();
        table.index.clear();
        let entry = table.visible.remove(at);
        table.complete_index();
        Some(entry)
    }

    /// Gives up the room to grow.
    #[must_use]
    pub(crate) fn packed(self) -> Self {
        match self.0 {
            Store::Growing(table) if table.visible.len() <= FEW && table.hidden.is_empty() => {
                Self(Store::Packed(exact(table.visible)))
            }
            store => Self(store),
        }
    }

    fn find(&self, name: &str) -> Option<usize> {
        match &self.0 {
            Store::Growing(table) if !table.index.is_empty() => {
                let is_it = |&at: &u32| table.visible[at as usize].name() == name;
                table.index.find(table.hasher.hash_one(name), is_it).map(|&at| at as usize)
            }
            _ => self.visible().iter().position(|entry| entry.name() == name),
        }
    }

    fn table(&mut self) -> &mut Table<E> {
        if let Store::Packed(entries) = &mut self.0 {
            let visible = std::mem::take(entries).into_vec();
            let table =
                Table { visible, hidden: Vec::new(), index: HashTable::new(), hasher: RandomState::new() };
            self.0 = Store::Growing(Box::new(table));
        }
        let Store::Growing(table) = &mut self.0 else { unreachable!("it has just been unpacked") };
        table
    }
}

impl<E: Named> Table<E> {
    fn complete_index(&mut self) {
        if self.visible.len() <= FEW {
            return;
        }
        let hash = |&at: &u32| self.hasher.hash_one(self.visible[at as usize].name());
        for at in self.index.len() as u32..self.visible.len() as u32 {
            self.index.insert_unique(hash(&at), at, hash);
        }
    }
}

/// Shrinking a small allocation leaves a hole that is seldom used again, and copying a large one doubles it.
pub(super) fn exact<T>(mut items: Vec<T>) -> Box<[T]> {
    if items.len() <= FEW {
        let mut moved = Vec::with_capacity(items.len());
        moved.append(&mut items);
        items = moved;
    }
    items.into_boxed_slice()
}

#[cfg(test)]
mod tests {
    use indexmap::IndexMap;
    use proptest::prelude::*;

    use super::*;

    impl Named for (String, usize) {
        fn name(&self) -> &str {
            &self.0
        }
    }

    proptest! {
        #[test]
        fn it_behaves_as_an_ordered_map_at_every_size(steps in prop::collection::vec((0..6, 0..2 * FEW), 0..200)) {
            let (mut entries, mut model) = (Entries::default(), IndexMap::new());
            for (value, (action, name)) in steps.into_iter().enumerate() {
                let name = name.to_string();
                match action {
                    0 => prop_assert_eq!(entries.remove(&name), model.shift_remove_entry(&name)),
                    1 => entries = entries.packed(),
                    _ => {
                        let old = entries.insert((name.clone(), value));
                        prop_assert_eq!(old.map(|(_, value)| value), model.insert(name, value));
                    }
                }
                prop_assert_eq!(entries.visible(), Vec::from_iter(model.clone()));
                prop_assert!(entries.visible().iter().all(|entry| entries.get(&entry.0) == Some(entry)));
            }
        }
    }
}
