package main

type hfRunCommand struct {
	HFRun describeRun `cmd:"" hidden:"" name:"describe-hf-run"`
}
