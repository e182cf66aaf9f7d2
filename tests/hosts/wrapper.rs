//! What the Rust wrapper promises.

use gdnn::{Context, Error, Result};

#[test]
fn errors_carry_their_status_and_message() -> Result<()> {
    let ctx = Context::new(0)?;
    assert_eq!(ctx.dense(-1, 2).err().unwrap().status, Error::INVALID_ARGUMENT);
    let model = ctx.dense(3, 1)?;
    let mut net = ctx.net(&model)?;
    let error = net.predict(&ctx.view(&[0f32; 2], &[1, 2])?).unwrap_err();
    assert_eq!(error.status, Error::SHAPE_MISMATCH);
    assert!(error.to_string().contains("3 features"));
    let (x, target) = (ctx.view(&[f32::NAN; 3], &[1, 3])?, ctx.view(&[0f64], &[1, 1])?);
    let error = net.train_step(&ctx.mse()?, &mut ctx.sgd(&model, 0.1)?, &x, &target).unwrap_err();
    assert_eq!(error.status, Error::NOT_FINITE);
    Ok(())
}

#[test]
fn a_view_cannot_reach_past_its_slice() -> Result<()> {
    let ctx = Context::new(0)?;
    for shape in [&[2, 3][..], &[-2, -2], &[1 << 32, 1 << 32], &[1; 9]] {
        assert!(ctx.view(&[0f32; 4], shape).is_err());
    }
    Ok(())
}

#[test]
fn a_net_outlives_its_model_and_context() -> Result<()> {
    let ctx = Context::new(0)?;
    let data = vec![-1f32, 2.0];
    let (mut net, x) = (ctx.net(&ctx.relu()?)?, ctx.view(&data, &[1, 2])?);
    drop(ctx);
    #[cfg(feature = "dangling")]
    drop(data);
    assert_eq!(net.predict(&x)?, [0.0, 2.0]);
    Ok(())
}
