package main

type hfRunCommand struct {
	HFRun describeRun `cmd:"" hidden:"" name:"hf-run" aliases:"describe-hf-run"`
}
