package targetkind

import "testing"

func TestOf(t *testing.T) {
	for target, want := range map[string]Kind{
		"": Local, "local": Local, "hf": Hub, "slurm": Slurm, "ssh://me@box/root": SSH,
		"ssh": "", "ssh:box": "", "hf://buckets/a/b": "", "slurm://cluster": "", "Local": "",
	} {
		got, err := Of(target)
		if got != want || (err == nil) != (want != "") {
			t.Errorf("Of(%q) = %q, %v", target, got, err)
		}
		if err != nil && err.Error() != "the target must be local, hf, slurm or ssh://HOST" {
			t.Error(err)
		}
	}
}
