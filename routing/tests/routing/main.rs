mod conditions;
mod filters;
mod phrases;
mod recorded;
mod support;
mod templates;
