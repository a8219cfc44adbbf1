package job

import (
	"fmt"
	"strings"
)

// environment returns the variables by which Hadoop Streaming tells a command of
// its task, each under its present name and the one from Hadoop 1.
func (a *attempt) environment() []string {
	var env []string
	set := func(name, older string, value any) {
		env = append(env, fmt.Sprint(name, "=", value), fmt.Sprint(older, "=", value))
	}
	isMap := strings.HasPrefix(a.name, mapKind)
	set("mapreduce_job_id", "mapred_job_id", a.plan.ID)
	set("mapreduce_job_maps", "mapred_map_tasks", len(a.plan.Splits))
	set("mapreduce_job_reduces", "mapred_reduce_tasks", a.plan.Spec.Reducers)
	set("mapreduce_task_id", "mapred_tip_id", a.name)
	set("mapreduce_task_attempt_id", "mapred_task_id", a.id)
	set("mapreduce_task_partition", "mapred_task_partition", a.number)
	set("mapreduce_task_ismap", "mapred_task_is_map", isMap)
	if isMap {
		split := a.plan.Splits[a.number]
		set("mapreduce_map_input_file", "map_input_file", split.Name)
		set("mapreduce_map_input_start", "map_input_start", split.Start)
		set("mapreduce_map_input_length", "map_input_length", split.End-split.Start)
	}
	return env
}
