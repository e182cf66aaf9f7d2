# The examples, run as programs.

EXAMPLE_CHECKS := pendulum serve audio_effect language_model lecture/surface \
	$(if $(filter 1,$(IO)),mnist convnet lecture/batches)

.PHONY: test-examples

$(EXAMPLE_CHECKS:%=test-example-%): test-example-%: $(BUILD)/examples/% FORCE
	tests/examples/check $<

test-example-races: FORCE
	+$(UNDER_TSAN) test-example-serve

test-examples: $(EXAMPLE_CHECKS:%=test-example-%) test-example-races ## Run the examples and check their results; takes SEEDS
