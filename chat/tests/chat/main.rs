mod formats;
mod limits;
mod platforms;
mod recorded;
mod support;
