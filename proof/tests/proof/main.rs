mod bundles;
mod checkpoints;
mod exports;
mod support;
mod tree;
