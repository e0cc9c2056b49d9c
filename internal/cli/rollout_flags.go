package cli

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/process"
)

// rolloutFlags override the settings of a set. What is not given is nil.
type rolloutFlags struct {
	stages     []v1alpha1.Stage
	gates      v1alpha1.Gates
	autoUndo   *bool
	maxRemoval *intstr.IntOrString
	reset      bool
}

func (f *rolloutFlags) register(flags *pflag.FlagSet) {
	flags.Func("stage", "a stage of a set's rollout, as `NAME:SELECTOR`; may be repeated, and replaces the set's stages", f.addStage)
	flags.Func("max-concurrency", "how many of a stage's clusters update at once: a `number`, or a percentage such as 10%", setShare(&f.gates.MaxConcurrency))
	flags.Func("max-failures", "how many of a stage's clusters may fail before the rollout halts: a `number` or a percentage", setShare(&f.gates.MaxFailures))
	flags.Func("soak", "the `time` for which a stage must stay healthy before the next starts", setDuration(&f.gates.Soak))
	flags.Func("progress-deadline", "the `time` after which a cluster that is not healthy has failed", setDuration(&f.gates.ProgressDeadline))
	flags.BoolFunc("auto-undo", "undo a rollout that halts; =false turns that off", func(text string) error {
		on, err := strconv.ParseBool(text)
		f.autoUndo = &on
		return err
	})
	flags.BoolVar(&f.reset, "reset-rollout", false, "drop the set's stages and gates, but for those that flags give")
	flags.Func("max-removal", "how many of its clusters a set may leave without a confirmation: a `number` or a percentage", setShare(&f.maxRemoval))
	process.IgnoreEnvironment(flags, "stage", "max-concurrency", "max-failures", "soak", "progress-deadline", "auto-undo", "reset-rollout", "max-removal")
}

func (f *rolloutFlags) addStage(text string) (err error) {
	name, selector, selects := strings.Cut(text, ":")
	stage := v1alpha1.Stage{Name: name}
	// Only a last stage may take all that are left. As the first, that would make the whole fleet the canary.
	if name == "" || (!selects && f.stages == nil) || strings.ContainsAny(name, "=! (") {
		return errors.New("give a name and a selector, as in canary:ring=0")
	} else if selects {
		stage.Selector, err = parseSelector(selector)
	}
	f.stages = append(f.stages, stage)
	return err
}

var share = regexp.MustCompile(`^\d{1,9}%?$`)

func setShare(to **intstr.IntOrString) func(string) error {
	return func(text string) error {
		if !share.MatchString(text) {
			return errors.New("give a whole number, or a percentage such as 25%")
		}
		*to = new(intstr.Parse(text))
		return nil
	}
}

func setDuration(to **v1alpha1.Duration) func(string) error {
	return func(text string) error {
		*to = new(v1alpha1.Duration(text))
		if _, valid := (*to).Parse(); !valid {
			return errors.New("give " + v1alpha1.DurationForm)
		}
		return nil
	}
}

func (f *rolloutFlags) given() bool {
	return f.reset || f.maxRemoval != nil || f.autoUndo != nil || f.stages != nil || f.gates != v1alpha1.Gates{}
}

// override writes to nothing that the spec points to.
func (f *rolloutFlags) override(spec *v1alpha1.BundleSetSpec) {
	if f.reset {
		spec.Rollout = nil
	}
	overwrite(&spec.MaxRemoval, f.maxRemoval)
	var r v1alpha1.Rollout
	if spec.Rollout != nil {
		r = *spec.Rollout
	} else if f.stages == nil && f.gates == (v1alpha1.Gates{}) && (f.autoUndo == nil || !*f.autoUndo) {
		return // An empty rollout would halt at a failure.
	}
	if stored := r.Stages; f.stages != nil {
		r.Stages = slices.Clone(f.stages)
		for i, stage := range r.Stages { // No flag can give a stage's own gates.
			if same := slices.IndexFunc(stored, func(s v1alpha1.Stage) bool { return s.Name == stage.Name }); same >= 0 {
				r.Stages[i].Gates = stored[same].Gates
			}
		}
	}
	overwrite(&r.MaxConcurrency, f.gates.MaxConcurrency)
	overwrite(&r.MaxFailures, f.gates.MaxFailures)
	overwrite(&r.Soak, f.gates.Soak)
	overwrite(&r.ProgressDeadline, f.gates.ProgressDeadline)
	if f.autoUndo != nil {
		r.AutoUndo = *f.autoUndo
	}
	spec.Rollout = &r
}

func overwrite[T any](setting **T, flag *T) {
	if flag != nil {
		*setting = flag
	}
}
