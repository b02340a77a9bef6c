-- +goose Up
-- A released body that has waited for the migration passes its sluice.request to functions that now take the new type.
create cast (sluice.request as sluice.job_request) with function sluice.renew_request as implicit;

-- +goose Down
drop cast (sluice.request as sluice.job_request);
