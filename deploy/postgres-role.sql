-- The role that the gateway logs in as. `hookledger grant` gives it its rights.
\getenv password DATABASE_PASSWORD
CREATE ROLE hookledger LOGIN PASSWORD :'password';
