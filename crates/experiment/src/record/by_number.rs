//! A map for message numbers, of which nearly all that are in use at once lie close together.
//!
//! A hash map would scatter them, and cost each message a cache miss. Here a number's place is its
//! remainder, and only a straggler whose place is needed again moves to a hash map.

use rustc_hash::FxHashMap;

const FEWEST_PLACES: usize = 64;
/// Above what workers hold at once, and small beside the rest of a run's memory.
const MOST_PLACES: usize = 1 << 15;

#[derive(Debug)]
pub(super) struct ByNumber<T> {
    /// The length is a power of two.
    places: Vec<Option<(u32, T)>>,
    taken: usize,
    stragglers: FxHashMap<u32, T>,
}

impl<T> Default for ByNumber<T> {
    fn default() -> Self {
        Self { places: empty(FEWEST_PLACES), taken: 0, stragglers: FxHashMap::default() }
    }
}

fn empty<T>(count: usize) -> Vec<Option<T>> {
    std::iter::repeat_with(|| None).take(count).collect()
}

impl<T> ByNumber<T> {
    #[inline]
    fn place(&self, number: u32) -> usize {
        number as usize & (self.places.len() - 1)
    }

    pub(super) fn get(&self, number: u32) -> Option<&T> {
        match &self.places[self.place(number)] {
            Some((owner, value)) if *owner == number => Some(value),
            _ => self.stragglers.get(&number),
        }
    }

    #[inline]
    pub(super) fn get_mut(&mut self, number: u32) -> Option<&mut T> {
        let place = self.place(number);
        match &mut self.places[place] {
            Some((owner, value)) if *owner == number => Some(value),
            _ => self.stragglers.get_mut(&number),
        }
    }

    /// Adds a number that is not there.
    #[inline]
    pub(super) fn add(&mut self, number: u32, value: T) -> &mut T {
        if self.taken > self.places.len() / 2 && self.places.len() < MOST_PLACES {
            self.grow();
        }
        let place = self.place(number);
        match self.places[place].take() {
            Some((owner, older)) => drop(self.stragglers.insert(owner, older)),
            None => self.taken += 1,
        }
        &mut self.places[place].insert((number, value)).1
    }

    #[inline]
    pub(super) fn remove(&mut self, number: u32) {
        let place = self.place(number);
        match self.places[place].take_if(|(owner, _)| *owner == number) {
            Some(_) => self.taken -= 1,
            None => drop(self.stragglers.remove(&number)),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        let placed = self.places.iter().flatten().map(|(number, value)| (*number, value));
        placed.chain(self.stragglers.iter().map(|(number, value)| (*number, value)))
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.iter().map(|(_, value)| value)
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let placed = self.places.iter_mut().flatten().map(|(_, value)| value);
        placed.chain(self.stragglers.values_mut())
    }

    #[cold]
    fn grow(&mut self) {
        let wider = empty(2 * self.places.len());
        for (number, value) in std::mem::replace(&mut self.places, wider).into_iter().flatten() {
            let place = self.place(number);
            self.places[place] = Some((number, value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::collections::BTreeMap;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_holds_what_an_ordinary_map_holds(
            steps in proptest::collection::vec((0..4, 0..400u32), 0..600),
        ) {
            let (mut ours, mut ordinary) = (ByNumber::default(), BTreeMap::new());
            for (value, (kind, number)) in steps.into_iter().enumerate() {
                prop_assert_eq!(ours.get(number), ordinary.get(&number));
                if kind == 0 {
                    ours.remove(number);
                    ordinary.remove(&number);
                    continue;
                }
                match ours.get_mut(number) {
                    Some(known) => *known = value,
                    None => prop_assert_eq!(*ours.add(number, value), value),
                }
                ordinary.insert(number, value);
            }
            let mut all: Vec<_> = ours.iter().map(|(number, value)| (number, *value)).collect();
            all.sort_unstable();
            prop_assert_eq!(all, Vec::from_iter(ordinary));
        }
    }
}
