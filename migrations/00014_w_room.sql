-- +goose Up
-- A claim starts a page's jobs together, and a start makes a row longer. With half of a page free, up to a sixth
-- of them moved to another, and so needed new entries in every index.
alter table sluice.job set (fillfactor = 42);

-- +goose Down
alter table sluice.job set (fillfactor = 50);
