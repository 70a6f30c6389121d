//! An ordered queue that finds its first entry at or above a floor without visiting those below.
//!
//! It is a treap, a search tree that pseudo-random priorities keep balanced, in which each node
//! also knows the highest floor beneath it. Every operation takes logarithmic time. The nodes lie
//! in one vector, so only [`Agenda::add`] allocates, and it can refuse.

use crate::{ErrorKind, Refused};

/// Names an entry until it is removed, after which a later entry may get the same index.
pub(crate) type Index = u32;

const NONE: Index = Index::MAX;
const LEFT: usize = 0;
const RIGHT: usize = 1;

struct Node<K, V> {
    /// `None` in a vacant node.
    value: Option<V>,
    /// `None` unless it is queued.
    key: Option<K>,
    /// In a vacant node, the left one is the next vacant node.
    children: [Index; 2],
    floor: u16,
    highest_floor: u16,
}

/// Entries, each of which is either queued under a key of its own or set aside.
pub(crate) struct Agenda<K, V> {
    nodes: Vec<Node<K, V>>,
    root: Index,
    vacant: Index,
}

impl<K, V> Default for Agenda<K, V> {
    fn default() -> Self {
        Self { nodes: Vec::new(), root: NONE, vacant: NONE }
    }
}

impl<K: Copy + Ord, V> Agenda<K, V> {
    /// The index that the next entry will get.
    pub(crate) fn next_index(&self) -> Index {
        self.vacant.min(self.nodes.len() as Index)
    }

    /// Adds an entry, set aside.
    pub(crate) fn add(&mut self, floor: u16, value: V) -> Result<Index, Refused<V>> {
        let index = self.next_index();
        if index == NONE || self.vacant == NONE && self.nodes.try_reserve(1).is_err() {
            return Err(Refused { kind: ErrorKind::OutOfMemory, value });
        }
        let node =
            Node { value: Some(value), key: None, children: [NONE; 2], floor, highest_floor: 0 };
        match self.nodes.get_mut(index as usize) {
            Some(vacant) => self.vacant = std::mem::replace(vacant, node).children[LEFT],
            None => self.nodes.push(node),
        }
        Ok(index)
    }

    pub(crate) fn get_mut(&mut self, index: Index) -> Option<&mut V> {
        self.nodes.get_mut(index as usize)?.value.as_mut()
    }

    pub(crate) fn remove(&mut self, index: Index) -> Option<V> {
        let value = self.nodes.get_mut(index as usize)?.value.take()?;
        self.set_aside(index);
        self.node_mut(index).children[LEFT] = std::mem::replace(&mut self.vacant, index);
        Some(value)
    }

    /// Gives up every entry: the queued ones in order, and then the rest.
    pub(crate) fn into_values(mut self) -> impl Iterator<Item = V> {
        self.nodes.retain(|node| node.value.is_some());
        if self.root != NONE {
            self.nodes.sort_unstable_by_key(|node| (node.key.is_none(), node.key));
        }
        self.nodes.into_iter().filter_map(|node| node.value)
    }

    /// Queues an entry, unless it is queued already.
    pub(crate) fn enqueue(&mut self, index: Index, key: K) {
        if self.node(index).key.is_none() {
            let node = self.node_mut(index);
            (node.key, node.children, node.highest_floor) = (Some(key), [NONE; 2], node.floor);
            let (before, after) = self.split(self.root, key);
            let before = self.join(before, index);
            self.root = self.join(before, after);
        }
    }

    /// Takes an entry out of the queue, if it is in it.
    pub(crate) fn set_aside(&mut self, index: Index) {
        if self.node(index).key.is_some() {
            self.root = self.without(self.root, index);
            self.node_mut(index).key = None;
        }
    }

    #[inline(always)]
    pub(crate) fn is_queue_empty(&self) -> bool {
        self.root == NONE
    }

    /// The first queued entry at or above `floor`, among those whose key is past `after`.
    pub(crate) fn first(&self, floor: u16, after: Option<K>) -> Option<(K, Index)> {
        self.first_in(self.root, floor, after)
    }

    fn first_in(&self, tree: Index, floor: u16, after: Option<K>) -> Option<(K, Index)> {
        let node = self.nodes.get(tree as usize).filter(|node| node.highest_floor >= floor)?;
        let search = |side: usize| self.first_in(node.children[side], floor, after);
        if node.key <= after {
            return search(RIGHT);
        }
        let own = || node.key.filter(|_| node.floor >= floor).map(|key| (key, tree));
        search(LEFT).or_else(own).or_else(|| search(RIGHT))
    }

    /// Divides a tree into the nodes before `key` and the rest.
    fn split(&mut self, tree: Index, key: K) -> (Index, Index) {
        let Some(node) = self.nodes.get(tree as usize) else { return (NONE, NONE) };
        if node.key < Some(key) {
            let (before, after) = self.split(node.children[RIGHT], key);
            (self.with_child(tree, RIGHT, before), after)
        } else {
            let (before, after) = self.split(node.children[LEFT], key);
            (before, self.with_child(tree, LEFT, after))
        }
    }

    /// Makes one tree of two, where every key of the first is before those of the second.
    fn join(&mut self, before: Index, after: Index) -> Index {
        if before == NONE || after == NONE {
            before.min(after)
        } else if priority(before) > priority(after) {
            let right = self.join(self.node(before).children[RIGHT], after);
            self.with_child(before, RIGHT, right)
        } else {
            let left = self.join(before, self.node(after).children[LEFT]);
            self.with_child(after, LEFT, left)
        }
    }

    /// The tree that is left when one of its nodes is taken out.
    fn without(&mut self, tree: Index, index: Index) -> Index {
        let children = self.node(tree).children;
        if tree == index {
            return self.join(children[LEFT], children[RIGHT]);
        }
        let side = if self.node(index).key < self.node(tree).key { LEFT } else { RIGHT };
        let child = self.without(children[side], index);
        self.with_child(tree, side, child)
    }

    /// Replaces a child of `tree`, and returns `tree`.
    fn with_child(&mut self, tree: Index, side: usize, child: Index) -> Index {
        self.node_mut(tree).children[side] = child;
        let Node { children, floor, .. } = *self.node(tree);
        let children = children.into_iter().filter_map(|child| self.nodes.get(child as usize));
        self.node_mut(tree).highest_floor =
            children.map(|child| child.highest_floor).fold(floor, u16::max);
        tree
    }

    fn node(&self, index: Index) -> &Node<K, V> {
        &self.nodes[index as usize]
    }

    fn node_mut(&mut self, index: Index) -> &mut Node<K, V> {
        &mut self.nodes[index as usize]
    }
}

/// Scrambles an index, so that the tree's shape does not follow the order of its keys.
fn priority(index: Index) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |bits: u64| (bits ^ bits >> 32).wrapping_mul(GOLDEN_RATIO);
    mix(mix(mix(index.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_list() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut agenda, mut list) = (Agenda::default(), Vec::new());
        for serial in 0..4000 {
            if list.is_empty() || random.u8(..100) < 55 {
                let (key, floor) = ((random.u8(..), serial), random.u16(..20));
                let index = agenda.add(floor, serial).unwrap();
                agenda.enqueue(index, key);
                list.push((key, index, floor));
            } else {
                let (key, index, _) = list.swap_remove(random.usize(..list.len()));
                assert_eq!(agenda.remove(index), Some(key.1));
            }
            let (floor, after) = (random.u16(..21), random.bool().then(|| (random.u8(..), 0)));
            let eligible = list.iter().filter(|entry| entry.2 >= floor && Some(entry.0) > after);
            assert_eq!(agenda.first(floor, after), eligible.map(|it| (it.0, it.1)).min());
        }
        list.sort_unstable();
        assert!(agenda.into_values().eq(list.iter().map(|entry| entry.0.1)));
    }

    #[test]
    fn keys_that_come_in_order_make_a_shallow_tree() {
        fn depth(agenda: &Agenda<u32, ()>, tree: Index) -> u32 {
            let below = |node: &Node<_, _>| node.children.map(|child| depth(agenda, child));
            agenda.nodes.get(tree as usize).map(below).map_or(0, |[a, b]| 1 + a.max(b))
        }
        let mut agenda = Agenda::default();
        for key in 0..1 << 14 {
            let index = agenda.add(0, ()).unwrap();
            agenda.enqueue(index, key);
        }
        assert!(depth(&agenda, agenda.root) < 3 * 14);
    }
}
