-- Argo CD's health of a Pipeline.
local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local ready = conditions.Ready
if ready == nil or status.observedGeneration ~= obj.metadata.generation then
  return {status = "Progressing", message = "The operator has not seen this generation."}
end

-- Argo CD has no deadline for progress, so a fault that is being retried counts as degraded.
local passing = {Starting = true, CatalogChanged = true, Deleting = true, WorkerUnavailable = true}
local health = "Degraded"
if ready.status == "True" then
  health = ready.reason == "Suspended" and "Suspended" or "Healthy"
elseif passing[ready.reason] then
  health = "Progressing"
end
return {status = health, message = ready.message}
