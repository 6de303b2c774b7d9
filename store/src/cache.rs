//! A bounded cache in two generations: what was not used for a whole generation is dropped.

use std::hash::Hash;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

pub(crate) struct Cache<K, V> {
    capacity: usize,
    weigh: fn(&V) -> usize,
    generations: Mutex<Generations<K, V>>,
}

struct Generations<K, V> {
    young: HashMap<K, Arc<V>>,
    young_weight: usize,
    old: HashMap<K, Arc<V>>,
}

impl<K: Copy + Eq + Hash, V> Cache<K, V> {
    /// Holds values of at most `capacity` in total weight.
    pub fn new(capacity: usize, weigh: fn(&V) -> usize) -> Self {
        let generations = Generations { young: HashMap::default(), young_weight: 0, old: HashMap::default() };
        Cache { capacity, weigh, generations: Mutex::new(generations) }
    }

    /// Looks without counting as a use.
    pub fn peek(&self, key: K) -> Option<Arc<V>> {
        let generations = self.generations.lock();
        generations.young.get(&key).or_else(|| generations.old.get(&key)).cloned()
    }

    pub fn remove(&self, key: K) {
        let mut generations = self.generations.lock();
        let removed = [generations.young.remove(&key), generations.old.remove(&key)];
        drop(generations);
        drop(removed);
    }

    /// `load` runs outside the lock, so two callers may both load a value.
    pub fn get_or_load<E>(&self, key: K, load: impl FnOnce() -> Result<V, E>) -> Result<Arc<V>, E> {
        let aged = {
            let mut generations = self.generations.lock();
            if let Some(value) = generations.young.get(&key) {
                return Ok(value.clone());
            }
            generations.old.remove(&key)
        };
        let value = match aged {
            Some(value) => value,
            None => Arc::new(load()?),
        };
        self.insert(key, value.clone());
        Ok(value)
    }

    pub fn insert(&self, key: K, value: Arc<V>) {
        let weight = (self.weigh)(&value);
        if weight > self.capacity / 2 {
            return;
        }
        // Declared before the guard, so that it is freed after the lock is released.
        let _evicted;
        let mut generations = self.generations.lock();
        if generations.young_weight + weight > self.capacity / 2 {
            let aged = mem::take(&mut generations.young);
            _evicted = mem::replace(&mut generations.old, aged);
            generations.young_weight = 0;
        }
        generations.young_weight += weight;
        generations.young.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(cache: &Cache<usize, usize>, key: usize) -> bool {
        cache.get_or_load(key, || Err(())).is_ok()
    }

    #[test]
    fn keeps_what_is_used_within_its_capacity() {
        let cache = Cache::new(8, |weight: &usize| *weight);
        for key in 0..100 {
            cache.insert(key, Arc::new(1));
            assert!(holds(&cache, 0));
            let generations = cache.generations.lock();
            assert!(generations.young.len() + generations.old.len() <= 8);
        }
        assert!(!holds(&cache, 1));
    }

    #[test]
    fn passes_over_a_value_heavier_than_a_generation() {
        let cache = Cache::new(8, |weight: &usize| *weight);
        cache.insert(1, Arc::new(4));
        cache.insert(2, Arc::new(5));
        assert!(holds(&cache, 1));
        assert!(!holds(&cache, 2));
    }
}
