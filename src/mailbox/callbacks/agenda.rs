//! An ordered queue that finds its first entry at or above a floor without visiting those below.
//!
//! It is a treap, a search tree that pseudo-random priorities keep balanced, in which each node
//! also knows the highest floor beneath it. Every operation takes logarithmic time, and at either
//! end of the queue about constant time. The nodes lie in one vector, so only [`Agenda::add`] allocates, and it can refuse.

use crate::{ErrorKind, Refused};

/// Names an entry until it is removed, after which a later entry may get the same index.
pub(crate) type NodeId = u32;

const NONE: NodeId = NodeId::MAX;
const LEFT: usize = 0;
const RIGHT: usize = 1;

struct Node<K, V> {
    /// `None` in a vacant node.
    value: Option<V>,
    /// `None` unless it is queued.
    key: Option<K>,
    /// In a vacant node, the left one is the next vacant node.
    children: [NodeId; 2],
    parent: NodeId,
    priority: u32,
    floor: u16,
    highest_floor: u16,
}

/// Entries, each of which is either queued under a key of its own or set aside.
pub(crate) struct Agenda<K, V> {
    nodes: Vec<Node<K, V>>,
    root: NodeId,
    /// The first and the last that are queued.
    ends: [NodeId; 2],
    vacant: NodeId,
}

impl<K, V> Default for Agenda<K, V> {
    fn default() -> Self {
        Self { nodes: Vec::new(), root: NONE, ends: [NONE; 2], vacant: NONE }
    }
}

impl<K: Copy + Ord, V> Agenda<K, V> {
    /// The index that the next entry will get.
    pub(crate) fn next_index(&self) -> NodeId {
        self.vacant.min(self.nodes.len() as NodeId)
    }

    /// Adds an entry, set aside.
    #[inline]
    pub(crate) fn add(&mut self, floor: u16, value: V) -> Result<NodeId, Refused<V>> {
        let index = self.next_index();
        if index == NONE || self.vacant == NONE && self.nodes.try_reserve(1).is_err() {
            return Err(Refused { kind: ErrorKind::OutOfMemory, value });
        }
        let node = Node {
            value: Some(value),
            key: None,
            children: [NONE; 2],
            parent: NONE,
            priority: priority(index),
            floor,
            highest_floor: 0,
        };
        match self.nodes.get_mut(index as usize) {
            Some(vacant) => self.vacant = std::mem::replace(vacant, node).children[LEFT],
            None => self.nodes.push(node),
        }
        Ok(index)
    }

    pub(crate) fn get_mut(&mut self, index: NodeId) -> Option<&mut V> {
        self.nodes.get_mut(index as usize)?.value.as_mut()
    }

    #[inline]
    pub(crate) fn remove(&mut self, index: NodeId) -> Option<V> {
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
    #[inline(always)]
    pub(crate) fn enqueue(&mut self, index: NodeId, key: K) {
        let node = self.node_mut(index);
        if node.key.is_some() {
            return;
        }
        (node.key, node.children, node.highest_floor) = (Some(key), [NONE; 2], node.floor);
        node.parent = NONE;
        if self.root == NONE {
            (self.root, self.ends) = (index, [index; 2]);
        } else {
            self.insert(index, Some(key));
        }
    }

    /// Adds a leaf to a tree that is not empty, and lifts it as far as its priority says.
    #[inline(never)]
    fn insert(&mut self, index: NodeId, key: Option<K>) {
        let (mut parent, mut side) = (self.ends[RIGHT], RIGHT);
        if key < self.node(parent).key {
            let mut next = self.root;
            while let Some(node) = self.nodes.get(next as usize) {
                (parent, side) = (next, if key < node.key { LEFT } else { RIGHT });
                next = node.children[side];
            }
        }
        if self.ends[side] == parent {
            self.ends[side] = index;
        }
        self.attach(parent, side, index);
        let Node { priority, floor, .. } = *self.node(index);
        let mut above = parent;
        while let Some(node) = self.nodes.get_mut(above as usize)
            && node.highest_floor < floor
        {
            (node.highest_floor, above) = (floor, node.parent);
        }
        while self.nodes.get(parent as usize).is_some_and(|it| it.priority < priority) {
            parent = self.lift(index);
        }
    }

    /// Takes an entry out of the queue, if it is in it.
    #[inline(always)]
    pub(crate) fn set_aside(&mut self, index: NodeId) {
        if self.node_mut(index).key.take().is_none() {
            return;
        }
        if self.ends == [index; 2] {
            (self.root, self.ends) = (NONE, [NONE; 2]);
        } else {
            self.unlink(index);
        }
    }

    /// Sinks a node until it has at most one child, which takes its place.
    #[inline(never)]
    fn unlink(&mut self, index: NodeId) {
        let child = loop {
            let [left, right] = self.node(index).children;
            if left == NONE || right == NONE {
                break left.min(right);
            }
            let is_left = self.node(left).priority > self.node(right).priority;
            self.lift(if is_left { left } else { right });
        };
        let Node { mut parent, floor, .. } = *self.node(index);
        self.replace(parent, index, child);
        if let Some(side) = self.ends.iter().position(|&end| end == index) {
            let (mut end, mut next) = (parent, child);
            while let Some(node) = self.nodes.get(next as usize) {
                (end, next) = (next, node.children[side]);
            }
            self.ends[side] = end;
        }
        while let Some(node) = self.nodes.get(parent as usize)
            && node.floor < floor
            && node.highest_floor == floor
        {
            parent = self.refresh(parent);
        }
    }

    #[inline(always)]
    pub(crate) fn is_queue_empty(&self) -> bool {
        self.root == NONE
    }

    /// The first queued entry at or above `floor`, among those whose key is past `after`.
    #[inline(always)]
    pub(crate) fn first(&self, floor: u16, after: Option<K>) -> Option<(K, NodeId)> {
        let first = self.nodes.get(self.ends[LEFT] as usize)?;
        match first.key {
            Some(key) if first.floor >= floor && first.key > after => Some((key, self.ends[LEFT])),
            _ => self.first_in(self.root, floor, after),
        }
    }

    fn first_in(&self, tree: NodeId, floor: u16, after: Option<K>) -> Option<(K, NodeId)> {
        let node = self.nodes.get(tree as usize).filter(|node| node.highest_floor >= floor)?;
        let search = |side: usize| self.first_in(node.children[side], floor, after);
        if node.key <= after {
            return search(RIGHT);
        }
        let own = || node.key.filter(|_| node.floor >= floor).map(|key| (key, tree));
        search(LEFT).or_else(own).or_else(|| search(RIGHT))
    }

    /// Turns a node's parent into its child, and returns its new parent.
    #[inline(always)]
    fn lift(&mut self, index: NodeId) -> NodeId {
        let Node { parent, children, .. } = *self.node(index);
        let Node { parent: above, children: siblings, highest_floor, floor, .. } =
            *self.node(parent);
        let (side, other) = if siblings[LEFT] == index { (LEFT, RIGHT) } else { (RIGHT, LEFT) };
        self.attach(parent, side, children[other]);
        self.attach(index, other, parent);
        self.replace(above, parent, index);
        self.node_mut(index).highest_floor = highest_floor;
        if floor < highest_floor {
            self.refresh(parent);
        }
        above
    }

    #[inline(always)]
    fn attach(&mut self, parent: NodeId, side: usize, child: NodeId) {
        self.node_mut(parent).children[side] = child;
        if let Some(child) = self.nodes.get_mut(child as usize) {
            child.parent = parent;
        }
    }

    /// Puts `new` where `old` is: below `parent`, or at the root.
    #[inline(always)]
    fn replace(&mut self, parent: NodeId, old: NodeId, new: NodeId) {
        match self.nodes.get_mut(parent as usize) {
            Some(Node { children, .. }) => children[usize::from(children[LEFT] != old)] = new,
            None => self.root = new,
        }
        if let Some(new) = self.nodes.get_mut(new as usize) {
            new.parent = parent;
        }
    }

    /// Works out a node's highest floor from its children's, and returns its parent.
    fn refresh(&mut self, index: NodeId) -> NodeId {
        let Node { children, floor, parent, .. } = *self.node(index);
        let children = children.into_iter().filter_map(|child| self.nodes.get(child as usize));
        self.node_mut(index).highest_floor =
            children.map(|child| child.highest_floor).fold(floor, u16::max);
        parent
    }

    fn node(&self, index: NodeId) -> &Node<K, V> {
        &self.nodes[index as usize]
    }

    fn node_mut(&mut self, index: NodeId) -> &mut Node<K, V> {
        &mut self.nodes[index as usize]
    }
}

/// Scrambles an index, so that the tree's shape does not follow the order of its keys.
#[inline]
fn priority(index: NodeId) -> u32 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |bits: u64| (bits ^ bits >> 32).wrapping_mul(GOLDEN_RATIO);
    (mix(mix(mix(index.into()))) >> 32) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The highest floor in a tree, each of whose nodes knows its own and its parent.
    fn checked_floor<K, V>(agenda: &Agenda<K, V>, tree: NodeId, parent: NodeId) -> Option<u16> {
        let node = agenda.nodes.get(tree as usize)?;
        let below = node.children.map(|child| checked_floor(agenda, child, tree));
        let highest = below.into_iter().flatten().fold(node.floor, u16::max);
        assert_eq!((node.highest_floor, node.parent), (highest, parent));
        Some(highest)
    }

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
            assert_eq!(
                checked_floor(&agenda, agenda.root, NONE),
                list.iter().map(|entry| entry.2).max()
            );
            let (floor, after) = (random.u16(..21), random.bool().then(|| (random.u8(..), 0)));
            let eligible = list.iter().filter(|entry| entry.2 >= floor && Some(entry.0) > after);
            assert_eq!(agenda.first(floor, after), eligible.map(|it| (it.0, it.1)).min());
        }
        list.sort_unstable();
        assert!(agenda.into_values().eq(list.iter().map(|entry| entry.0.1)));
    }

    #[test]
    fn keys_that_come_in_order_make_a_shallow_tree() {
        fn depth(agenda: &Agenda<u32, ()>, tree: NodeId) -> u32 {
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
