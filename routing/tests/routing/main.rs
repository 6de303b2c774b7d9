mod conditions;
mod filters;
mod recorded;
mod support;
mod templates;
