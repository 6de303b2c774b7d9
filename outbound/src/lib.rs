//! The one HTTP client: bounds, address guard and circuits
