mod browser;
mod files;
mod queries;
