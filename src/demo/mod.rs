mod agent;
mod script;
mod shop;
