package policy

import (
	"context"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"
)

// compiled is a policy's evaluator. What needs the requesting user is cut out of it:
// such a match condition is taken to hold, and such a validation to fail, and both are marked.
type compiled struct {
	validating.Validator
	conditionNeedsUser  bool
	validationNeedsUser []bool
	// The rest of a mutating policy. Its conditions are nil if it has none.
	conditions                matchconditions.Matcher
	patchers                  []patch.Patcher
	patchNeedsUser, reinvoked bool
	// merges says that a mutation is an apply configuration, which needs the object's schema.
	merges bool
	// newContext gives the policy's variables to its expressions.
	newContext func(context.Context) cel.CompositionContext
	// text is all the policy's expressions.
	text string
}

// compile takes one policy as both types, of which each has only its own fields.
func compile(policy *admissionv1.ValidatingAdmissionPolicySpec, mutating *admissionv1.MutatingAdmissionPolicySpec) *compiled {
	compiler, err := cel.NewCompositedCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	if err != nil {
		return &compiled{Validator: validating.NewValidator(nil, nil, nil, nil, policy.FailurePolicy, err)}
	}
	c, needsUser := &compiled{}, userDependence(policy.Variables)
	declared := cel.OptionalVariableDeclarations{HasParams: policy.ParamKind != nil, HasAuthorizer: true}
	condition := func(expressions []cel.ExpressionAccessor) cel.ConditionEvaluator {
		return compiler.CompileCondition(expressions, declared, environment.StoredExpressions)
	}
	for _, variable := range policy.Variables {
		compiler.CompileAndStoreVariable(&validating.Variable{Name: variable.Name, Expression: variable.Expression}, declared, environment.StoredExpressions)
		c.text += variable.Expression + "\n"
	}
	var conditions, validations, audits, messages []cel.ExpressionAccessor
	for _, written := range policy.MatchConditions {
		if c.text += written.Expression + "\n"; needsUser(written.Expression) {
			c.conditionNeedsUser = true
		} else {
			conditions = append(conditions, (*matchconditions.MatchCondition)(&written))
		}
	}
	for _, written := range policy.Validations {
		validation, message := &validating.ValidationCondition{Expression: written.Expression, Message: written.Message}, cel.ExpressionAccessor(nil)
		c.text, c.validationNeedsUser = c.text+written.Expression+"\n", append(c.validationNeedsUser, needsUser(written.Expression))
		if needsUser(written.Expression) {
			validation.Expression = "false"
		} else if written.MessageExpression != "" && !needsUser(written.MessageExpression) {
			message = &validating.MessageExpressionCondition{MessageExpression: written.MessageExpression}
		}
		validations, messages = append(validations, validation), append(messages, message)
	}
	for _, written := range policy.AuditAnnotations {
		// Only their errors matter, and those are left out where they may come from what is not known.
		if text := written.ValueExpression; !c.conditionNeedsUser && !needsUser(text) && !strings.Contains(text, "oldObject") {
			c.text += text + "\n"
			audits = append(audits, &validating.AuditAnnotationCondition{Key: written.Key, ValueExpression: text})
		}
	}
	if len(conditions) > 0 {
		c.conditions = matchconditions.NewMatcher(condition(conditions), policy.FailurePolicy, "policy", "validate", "")
	}
	c.Validator = validating.NewValidator(condition(validations), c.conditions, condition(audits), condition(messages), policy.FailurePolicy, nil)
	c.newContext, c.reinvoked = compiler.CreateContext, mutating.ReinvocationPolicy == admissionv1.IfNeededReinvocationPolicy
	declared.HasPatchTypes = true
	for _, mutation := range mutating.Mutations {
		var expression cel.ExpressionAccessor
		newPatcher := patch.NewJSONPatcher
		switch {
		case mutation.PatchType == admissionv1.PatchTypeJSONPatch && mutation.JSONPatch != nil:
			expression = &patch.JSONPatchCondition{Expression: mutation.JSONPatch.Expression}
		case mutation.ApplyConfiguration != nil:
			expression, newPatcher = &patch.ApplyConfigurationCondition{Expression: mutation.ApplyConfiguration.Expression}, patch.NewApplyConfigurationPatcher
			c.merges = true
		default:
			continue
		}
		c.text += expression.GetExpression() + "\n"
		c.patchNeedsUser = c.patchNeedsUser || needsUser(expression.GetExpression())
		c.patchers = append(c.patchers, newPatcher(compiler.CompileMutatingEvaluator(expression, declared, environment.StoredExpressions)))
	}
	return c
}

// userDependence returns a test for expressions that reach the authorizer or the user, through variables too.
func userDependence(variables []admissionv1.Variable) func(expression string) bool {
	names := []string{`authorizer\s*\.`, `userInfo\b`}
	needsUser := func(expression string) bool {
		return regexp.MustCompile(`\b(` + strings.Join(names, "|") + `)`).MatchString(expression)
	}
	// A variable can use only those before it.
	for variable := range slices.Values(variables) {
		if needsUser(variable.Expression) {
			names = append(names, `variables\.`+regexp.QuoteMeta(variable.Name)+`\b`)
		}
	}
	return needsUser
}
