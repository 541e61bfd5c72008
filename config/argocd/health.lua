-- Argo CD's health check for each of Penstock's resources, based on the Ready condition.
local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local ready = conditions.Ready
if ready == nil or status.observedGeneration ~= obj.metadata.generation then
  return {status = "Progressing", message = "Waiting for the Penstock operator to process the current spec."}
end

-- Argo CD lets a resource stay Progressing forever, so only these routine reasons count as progress.
-- Every other failure counts as Degraded, even while the worker is retrying.
local routine = {Starting = true, CatalogChanged = true, Deleting = true, WorkerUnavailable = true, TableNotReady = true}
local health = "Degraded"
if ready.status == "True" then
  health = ready.reason == "Suspended" and "Suspended" or "Healthy"
elseif routine[ready.reason] then
  health = "Progressing"
end
return {status = health, message = ready.message}
